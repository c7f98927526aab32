"""The autoencoder for hidden causes that act through curves, where no closed form gives `q(hidden | row)`.

Training on the ELBO alternates with the order search, which takes a draw of the hidden causes as further columns.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch

from causalvae._discovery.methods import DagGnnSettings
from causalvae._discovery.network.masked import Adversary, Perceptron
from causalvae._discovery.network.unfolding import Surface
from causalvae._discovery.search.search import Found, search
from causalvae._discovery.search.state import Problem
from causalvae._discovery.stages.start import gram_problem, node_lines
from causalvae._graph.dags import Graph, dag_of, parents_of
from causalvae._monitor import Monitor
from causalvae._scm.latent.encoder import COSINES, Encoder, encoder_inputs, hidden_basis
from causalvae._scm.score import Scorer
from causalvae._stats.regression import least_squares
from causalvae._torch import Adam, choose_device, with_gradients
from causalvae.dann._module import reversal_weight

_UNITS = 64
_BATCH = 256
_STEPS, _RATE = 250, 0.01  # in each round
_ADVERSARY_WEIGHT = 1.0
_DRAWS, _WIDENING = 48, 0.4  # for importance sampling, from a `q` whose log σ is larger by this


@dataclass(frozen=True, eq=False)
class Learned:
    found: Found  # over the columns, then the hidden causes
    encoder: Encoder
    drawn: np.ndarray  # hidden causes × rows
    total: float  # −2 × the ELBO, and the costs of the graph
    elbo: tuple[float, ...]  # per row, after each round

    @property
    def graph(self) -> Graph:
        return parents_of(self.found.dag)


class HiddenTrainer:
    """Holds the rows. Every column may act on another through its line and its cosines, as a hidden cause does."""

    def __init__(self, scorer: Scorer, warped: bool, settings: DagGnnSettings, monitor: Monitor) -> None:
        data, self._settings, self._monitor, self._warped = scorer.data, settings, monitor, warped
        self._data, self._nodes = data, data.nodes
        self._variables = tuple(range(len(data.node_of_variable)))
        self._inputs = encoder_inputs(scorer.sample, self._variables, warped)
        filled = replace(data, as_read=scorer.sample.values, readings=()).with_variables(data.variables)
        lines = node_lines(filled, warped)
        curves = {
            node: scorer.sample.cosines(members[0])[:COSINES]
            for node, members in enumerate(data.coding.members)
            if len(members) == 1 and not data.is_category[node]
        }
        self._problem = gram_problem(filled, lines, scorer.floor, curves, np.ones((data.nodes,) * 2, bool))
        blocks = [np.vstack([line, curves[node]]) if node in curves else line for node, line in enumerate(lines)]
        features = data.within_domains(np.vstack(blocks))
        self._features = features / (features.std(axis=1, keepdims=True) + 1e-9)
        problem = self._problem
        self._owner = np.repeat(np.arange(data.nodes), [len(block) for block in blocks])
        self._rank = np.arange(len(self._owner)) - problem.first[self._owner]
        self._channels = np.flatnonzero(self._rank < problem.own[self._owner])
        self.may_be_confounded = (data.allowed & ~data.constraints.required).any(axis=0) & ~data.ever_intervened
        self._device = choose_device(settings.device, len(self._owner) * _BATCH)

    def _floored(self, floor: float) -> Problem:
        least = -self._data.rows * np.log1p(-floor)
        return self._problem._replace(edge_cost=self._problem.edge_cost + least)

    def plain(self, graph: Graph, floor: float) -> Found:
        """The best graph on the same features, with nothing hidden and no edge weaker than `floor`."""
        return search(self._floored(floor), self._nodes, 0, self._monitor, Found.of(dag_of(graph)), quiet=True)

    def residuals(self, sizes: np.ndarray) -> np.ndarray:
        """Of the channels that a hidden cause may act on, in units of their own spread."""
        left = self._features[self._channels] - self._regressed(sizes, self._features)[0] @ self._features
        left = left[self.may_be_confounded[self._owner[self._channels]]]
        return left / (left.std(axis=1, keepdims=True) + 1e-9)

    def surface(self, learned: Learned) -> Surface:
        features, shown = self._with_hidden(learned.drawn), len(self._owner)
        weights = self._regressed(learned.found.sizes, features)[0]
        fitted, noise = weights[:, shown:] @ features[shown:], features[self._channels] - weights @ features
        unit = noise.std(axis=1, keepdims=True) + 0.01
        return Surface((fitted + noise) / unit, fitted / unit, len(learned.drawn))

    def confine(self, dag: np.ndarray) -> None:
        """From now on, columns are linked only where they are in `dag`."""
        links = (dag | dag.T)[: self._nodes, : self._nodes]
        self._problem = self._problem._replace(width=self._problem.width * links)

    def searched(self, drawn: np.ndarray, start: Found, floor: float) -> Found:
        """With a draw of the hidden causes, which have no causes themselves."""
        problem, nodes, count = self._floored(floor), self._nodes, len(drawn)
        features = self._with_hidden(drawn)
        gram = np.corrcoef(features) + 1e-6 * np.eye(len(features))

        def widened(matrix: np.ndarray, **how: object) -> np.ndarray:
            return np.pad(matrix, (0, count), **how)  # type: ignore[call-overload]

        width = widened(problem.width)
        width[:nodes, nodes:] = (1 + COSINES) * self.may_be_confounded[:, None]
        wide = Problem(
            gram,
            np.append(problem.first, len(self._owner) + (1 + COSINES) * np.arange(count)),
            widened(problem.own, constant_values=1),
            width,
            widened(problem.required),
            widened(problem.edge_cost, mode="median"),
            widened(problem.feature_cost, mode="median"),
            problem.rows,
        )
        return search(wide, nodes, self._settings.seed, self._monitor, start, quiet=True)

    @with_gradients()
    def trained(self, found: Found, drawn: np.ndarray, floors: tuple[float, ...]) -> Learned:
        """From a graph and a rough draw of the hidden causes, with one round for each of `floors`."""
        elbo = []
        for floor in floors:
            encoder, drawn, divergence = self._round(found.sizes, drawn)
            found = self.searched(drawn, found, floor)
            elbo.append(-(found.score + 2 * divergence) / (2 * self._data.rows))
            if self._monitor.should_stop():
                break
        return Learned(found, encoder, drawn, found.score + 2 * divergence, tuple(elbo))

    def _with_hidden(self, drawn: np.ndarray) -> np.ndarray:
        basis = hidden_basis(drawn)
        return np.vstack([self._features, basis - basis.mean(axis=1, keepdims=True)])

    def _regressed(self, sizes: np.ndarray, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Channels × features: least-squares weights, and which are free. A hidden cause may act on any channel."""
        shown, owner = len(self._owner), self._owner[self._channels]
        free = np.zeros((len(owner), len(features)), bool)
        free[:, :shown] = self._rank < sizes[self._owner][:, owner].T
        free[:, :shown] |= (self._owner == owner[:, None]) & (np.arange(shown) < self._channels[:, None])
        free[:, shown:] = self.may_be_confounded[owner, None]
        gram, weights = features @ features.T + 0.5 * np.eye(len(features)), np.zeros(free.shape)
        for row, (channel, own) in enumerate(zip(self._channels, free, strict=True)):
            weights[row, own] = np.linalg.solve(gram[np.ix_(own, own)], gram[own, channel])
        return weights, free

    def _round(self, sizes: np.ndarray, drawn: np.ndarray) -> tuple[Encoder, np.ndarray, float]:
        """An encoder trained with the mechanisms, a draw from it, and its divergence from the prior over all rows."""
        settings, shown, count, rows = self._settings, len(self._owner), len(drawn), self._data.rows
        basis, features = hidden_basis(drawn), self._with_hidden(drawn)
        weights, free = self._regressed(sizes, features)
        left = features[self._channels] - weights[:, :shown] @ self._features
        noise = (left - weights[:, shown:] @ features[shown:]).std(axis=1) + 0.01
        # The encoder reads what the columns' other causes leave of them, which is a linear map of its inputs.
        reading = least_squares(self._inputs.T, left.T / (left.std(axis=1) + 1e-9)).coefficients.T
        generator = torch.Generator(self._device).manual_seed(settings.seed)

        def tensor(array: np.ndarray) -> torch.Tensor:
            return torch.as_tensor(array, dtype=torch.float32, device=self._device)

        read = reading @ self._inputs
        x, seen, mask = tensor(self._features), tensor(read), tensor(free)
        domain = tensor(1.0 * (np.arange(self._data.domains)[:, None] == self._data.domain_of_row))
        network = Perceptron([len(read), _UNITS, 2 * count], generator, self._device)
        linear = np.linalg.solve(read @ read.T + np.eye(len(read)), read @ drawn.T).T
        spread = np.log((drawn - linear @ read).std(axis=1, keepdims=True) / 2 + 0.05)
        parts = linear, weights, -weights[:, shown:] @ basis.mean(axis=1), np.log(noise), spread
        shortcut, decoder, bias, log_sigma, log_spread = (torch.nn.Parameter(tensor(part)) for part in parts)
        parameters = [*network.parameters(), shortcut, log_spread, decoder, bias, log_sigma]
        shares = [1.0] * (len(parameters) - 3) + [0.4] * 3
        adversary = None
        if settings.adversary and self._data.domains > 1:
            adversary = Adversary(count, self._data.domains, generator, self._device)
            parameters, shares = [*parameters, *adversary.parameters()], shares + [1.0] * 4
        adam, frequencies = Adam(parameters, _RATE, shares=shares), tensor(np.pi * np.arange(1, COSINES + 1))[:, None]
        channels = torch.as_tensor(self._channels, device=self._device)

        def encoded(batch: torch.Tensor, widening: float = 0.0) -> tuple[torch.Tensor, torch.Tensor]:
            """A draw, and `log q − log p` of it."""
            mean, log_scale = network(batch).chunk(2)
            mean, log_scale = mean + shortcut @ batch, (log_scale + log_spread).clamp(-5, 1) + widening
            noise = torch.randn(mean.shape, generator=generator, device=self._device)
            code = mean + log_scale.exp() * noise
            return code, ((code**2 - noise**2) / 2 - log_scale).sum(0)

        def log_likelihood(code: torch.Tensor, own: torch.Tensor) -> torch.Tensor:
            curves = torch.cos(frequencies * (0.5 + 0.5 * torch.tanh(code[:, None] / 2.5)))
            inputs = torch.cat([own, torch.cat([code[:, None], curves], 1).flatten(0, 1)])
            z = (own[channels] - (decoder * mask) @ inputs - bias[:, None]) * torch.exp(-log_sigma)[:, None]
            return -(z**2).sum(0) / 2 - log_sigma.sum()

        for step in range(_STEPS):
            if self._monitor.should_stop():
                break
            self._monitor.report("Estimating the hidden causes", None)
            batch = torch.randint(rows, (_BATCH,), generator=generator, device=self._device)
            code, divergence = encoded(seen[:, batch])
            loss = (divergence - log_likelihood(code, x[:, batch])).mean()
            if adversary:
                loss = loss + adversary(code, domain[:, batch], _ADVERSARY_WEIGHT * reversal_weight(step / _STEPS))
            adam.rate = _RATE * min(1, (step + 1) / 10, 2.1 - 2 * step / _STEPS)
            adam.step(loss)
        with torch.no_grad():
            # What `q` misses of the posterior would look like edges, so one of many draws is taken by its importance.
            codes, divergences = map(torch.stack, zip(*(encoded(seen, _WIDENING) for _ in range(_DRAWS)), strict=True))
            fits = torch.stack([log_likelihood(code, x) for code in codes])
            taken = torch.multinomial((fits - divergences).softmax(0).T, 1, generator=generator).T
            code = codes.gather(0, taken[None].expand(1, count, rows))[0]
            divergence = fits.gather(0, taken)[0] - (fits - divergences).logsumexp(0) + np.log(_DRAWS)
        first, last, offset, end, direct, base = (
            part.detach().cpu().numpy().astype(float)
            for part in (*network.weights, *network.biases, shortcut, log_spread)
        )
        hidden = tuple(range(len(self._variables), len(self._variables) + count))
        direct, end = np.vstack([direct, 0 * direct]) @ reading, end + np.vstack([0 * base, base])
        encoder = Encoder(self._variables, hidden, self._warped, first @ reading, offset, last, end, direct)
        return encoder, code.cpu().numpy().astype(float), float(divergence.sum())
