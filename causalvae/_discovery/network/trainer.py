"""Maximise the ELBO under `h(A) = 0`, with the masked encoder, CML and the adversary where the table calls for them."""

from dataclasses import dataclass

import torch

from causalvae._discovery.lagrangian import Multipliers, Schedule, augmented_lagrangian
from causalvae._discovery.network.autoencoder import Autoencoder, Encoded, polynomial_h
from causalvae._discovery.network.masked import Adversary, ChainFigures, MaskedEncoder
from causalvae._discovery.stages.imputers import HELD_OUT
from causalvae._monitor import Monitor
from causalvae._scm.record import Training
from causalvae._torch import Adam
from causalvae.dann._module import reversal_weight

BATCH = 192
_DETERMINANT_ROWS = 48
_LONGEST_CYCLE = 16  # that h sees; longer ones are broken when the graph is read off
_SPARSITY = 2.0
_ADVERSARY_WEIGHT = 0.5
_CML_SCALE = 30.0  # violations are small in size, and would otherwise be drowned by the likelihood
_WARM_UP_STEPS = 400
_MASKED_RATE = 0.1  # of the model's rate


@dataclass(frozen=True, eq=False)
class Rows:
    x: torch.Tensor  # channels × rows, with a rough draw in each gap
    domain: torch.Tensor  # domains × rows, one-hot
    seen: torch.Tensor | None = None
    natural: torch.Tensor | None = None  # nodes × rows; false where an experiment set the node

    def __len__(self) -> int:
        return self.x.shape[1]

    def __getitem__(self, rows: torch.Tensor | slice) -> "Rows":
        seen, natural = (None if part is None else part[:, rows] for part in (self.seen, self.natural))
        return Rows(self.x[:, rows], self.domain[:, rows], seen, natural)


@dataclass(frozen=True, eq=False)
class Plan:
    edge_cost: float  # per row, in log-likelihood
    fixed_edges: torch.Tensor  # nodes × nodes: edges that h counts whatever their weight
    membership: torch.Tensor | None = None  # modalities × channels
    cml: str = "confidence"
    cml_weight: float = 1.0
    adaptors: bool = True
    adversary: bool = True
    steps: int = 50  # in each solve
    rate: float = 0.02


class Trainer:
    def __init__(self, model: Autoencoder, rows: Rows, plan: Plan, generator: torch.Generator) -> None:
        self.model, self._plan, self._generator, domains = model, plan, generator, len(rows.domain)
        self.masked = None if rows.seen is None else MaskedEncoder(model.layout, domains, generator)
        self.adversary = (
            Adversary(model.layout.channels, domains, generator, rows.x.device)
            if plan.adversary and domains > 1
            else None
        )
        self._adapting = plan.adaptors and domains > 1
        held_out = len(rows) // HELD_OUT if self.masked and plan.membership is not None else 0
        self._held_out, self._rows = rows[:held_out], rows[held_out:]
        self._steps_taken = 0

    def run(self, monitor: Monitor) -> Training:
        schedule = Schedule(
            first=Multipliers(0.0, 3.0), gamma=0.1, h_tolerance=2e-4 * self.model.layout.nodes, most_solves=8
        )
        if self.masked:
            self._warm_up(self.masked, monitor)
        modules = [module for module in (self.model, self.adversary, self.masked) if module]
        rates = [_MASKED_RATE if module is self.masked else 1.0 for module in modules for _ in module.parameters()]
        adam = Adam(
            [parameter for module in modules for parameter in module.parameters()], self._plan.rate, shares=rates
        )

        def solve(multipliers: Multipliers) -> dict[str, float]:
            for step in range(self._plan.steps):
                if monitor.should_stop():
                    break
                monitor.report("Training", None)
                adam.rate = self._plan.rate * min(1, (self._steps_taken + 1) / 10, 2.2 - 2 * step / self._plan.steps)
                adam.step(self.loss(multipliers))
                self._steps_taken += 1
            with torch.no_grad():
                encoded, elbo = self.elbo(self._rows[: 4 * BATCH])
                return {"elbo": float(elbo), "h": float(self.h(encoded))}

        return augmented_lagrangian(solve, schedule, monitor)

    def loss(self, multipliers: Multipliers) -> torch.Tensor:
        """On a fresh batch."""
        batch, plan = self._batch(), self._plan
        encoded, elbo = self.elbo(batch)
        ratio = self.model.layout.by_nodes(encoded.influence * torch.exp(-2 * self.model.log_sigma.detach()))
        concave = torch.log1p(torch.sqrt(ratio / plan.edge_cost + 1e-2)).sum()
        loss = -elbo + _SPARSITY * plan.edge_cost * concave + multipliers.penalty(self.h(encoded))
        if self._adapting:
            loss = loss + 2 * plan.edge_cost * sum(size.sum() for size in self.model.adaptor_sizes())
        if self.adversary:
            reversal = _ADVERSARY_WEIGHT * reversal_weight(min(self._steps_taken / (4 * plan.steps), 1))
            loss = loss + self.adversary(encoded.z, batch.domain, reversal)
        if chain := self._chain(batch[: BATCH // 2]):
            loss = loss + self.model.layout.nodes * self._chain_loss(chain)
        return loss

    def elbo(self, rows: Rows) -> tuple[Encoded, torch.Tensor]:
        """Per row. On complete rows the posterior is a point, and this is the log-likelihood."""
        x, entropy = self.filled(rows)
        encoded = self.model(x, rows.domain if self._adapting else None, rows.natural, _DETERMINANT_ROWS)
        return encoded, encoded.log_likelihood + entropy.mean()

    def filled(self, rows: Rows) -> tuple[torch.Tensor, torch.Tensor]:
        if self.masked is None or rows.seen is None:
            return rows.x, rows.x.new_zeros(1)
        return self.masked.fill(rows.x, rows.seen, rows.domain)

    def h(self, encoded: Encoded) -> torch.Tensor:
        """On the Jacobian's mean square: on raw weights, `g` could scale up and hide an edge."""
        squared = self.model.layout.by_nodes(encoded.influence)
        bounded = torch.maximum(squared / (1 + squared), self._plan.fixed_edges)  # a steep edge must not blow h up
        return polynomial_h(bounded, power=min(len(bounded), _LONGEST_CYCLE))

    @torch.no_grad()
    def held_out_figures(self) -> dict[str, float]:
        """How the masked encoder does on rows that it was not trained on."""
        chains = [chain for _ in range(8) if len(self._held_out) and (chain := self._chain(self._held_out))]
        if not chains:
            return {}
        likelihood, _, vrr = torch.stack([torch.stack(chain) for chain in chains]).mean(0).tolist()
        return {"encoder_vrr": vrr, "held_out_log_likelihood": likelihood}

    def _batch(self) -> Rows:
        device = self._rows.x.device
        return self._rows[torch.randint(len(self._rows), (BATCH,), generator=self._generator, device=device)]

    def _chain(self, rows: Rows) -> ChainFigures | None:
        if self.masked is None or rows.seen is None or self._plan.membership is None:
            return None
        return self.masked.along_chain(rows.x, rows.seen, rows.domain, self._plan.membership, self._plan.cml)

    def _chain_loss(self, chain: ChainFigures) -> torch.Tensor:
        weight = 0 if self._plan.cml == "off" else _CML_SCALE * self._plan.cml_weight
        return weight * chain.ranking_loss - chain.log_likelihood

    def _warm_up(self, masked: MaskedEncoder, monitor: Monitor) -> None:
        """Teach the masked encoder the rough draws first, or its early guesses would wreck the start."""
        adam = Adam(masked.parameters(), rate=0.005)
        for _ in range(min(_WARM_UP_STEPS, 50 + len(self._rows) // 4)):
            if monitor.should_stop():
                return
            batch = self._batch()
            assert batch.seen is not None
            centre, log_sigma = masked(batch.x, batch.seen, batch.domain)
            loss = -masked.log_likelihood(batch.x, centre, log_sigma, ~batch.seen)
            chain = self._chain(batch[: BATCH // 2])
            adam.step(0.3 * loss + self._chain_loss(chain) if chain else loss)
