"""The fitted model, in the user's own columns and units."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from causalvae._data.columns.codes import CodeEncoder, Codes, Inputs
from causalvae._data.columns.coding import Coding, Levels, Numbers
from causalvae._scm.latent.encoder import Encoder
from causalvae._scm.latent.gap_encoder import GapEncoder
from causalvae._scm.latent.gap_estimates import Estimates
from causalvae._scm.latent.gap_posterior import LinearPart
from causalvae._scm.latent.gaps import Gaussian, batches, lines_with_gaps, redraw, values_from_lines
from causalvae._scm.mechanisms.mechanism import (
    QUADRATURE,
    CategoryMechanism,
    LevelTable,
    Mechanism,
    NumberMechanism,
    Reading,
    ReadingNoise,
    apply_readings,
)
from causalvae._scm.mechanisms.sample import DOMAIN, NormalScoreTransform, Sample, Variable
from causalvae._scm.mechanisms.terms import Function, Term

_OWN_STREAM = (0, 1)  # a plain seed could be the one that simulated the table, and the draws would then repeat a column
_SWEEPS = 6
_CELLS_AT_ONCE = 200_000  # with their draws, 50 MB


@dataclass(frozen=True, eq=False)
class Noise:
    """All that some rows hold beyond what their causes explain."""

    standard: np.ndarray  # variables × rows; standard normal if the model is right
    rest: np.ndarray  # what no noise gives, such as a value under a floor; nearly always 0
    detail: np.ndarray  # rows × columns: what a block's components leave of its columns
    domain_of_row: np.ndarray


@dataclass(frozen=True, eq=False)
class SCM:
    """A structural causal model. Arrays that come in or go out are rows × columns, laid out like `Table.values`."""

    coding: Coding
    variables: tuple[Variable, ...]
    mechanisms: tuple[Mechanism, ...]  # causes first
    readings: tuple[Reading, ...] = ()
    reading_noise: tuple[ReadingNoise, ...] = ()
    encoders: tuple[Encoder, ...] = ()  # of the hidden causes that act through curves
    gap_encoders: tuple[GapEncoder, ...] = ()  # only those that fill gaps better than the mechanisms

    @classmethod
    def joined(cls, models: list["SCM"], nodes: list[np.ndarray], columns: list[list[int]]) -> "SCM":
        """The model of a table from those of its independent parts, given each part's nodes and columns."""
        codecs, variables = [], list[Variable]()
        parts: dict[str, tuple] = {field.name: () for field in fields(cls)[2:]}
        for model, own in zip(models, columns, strict=True):
            codecs += [replace(codec, columns=tuple(own[at] for at in codec.columns)) for codec in model.coding.nodes]
            parts = {name: known + _renumbered(getattr(model, name), len(variables)) for name, known in parts.items()}
            variables += model.variables[:-1]
        positions = np.concatenate([own[model.coding.positions] for model, own in zip(models, nodes, strict=True)])
        return cls(Coding(tuple(codecs), positions), (*variables, models[0].variables[-1]), **parts)

    def sample(
        self,
        n: int,
        rng: np.random.Generator,
        do: Mapping[int, Any] | None = None,
        needed: Iterable[int] | None = None,
    ) -> np.ndarray:
        """Rows of the reference domain, with the columns in `do` set. Columns that `needed` does not need are NaN.

        A variable's noise depends on `rng` alone, so two calls with equal generators differ only by the intervention.
        """
        do, entropy = do or {}, int(rng.integers(2**62))
        values = np.full((n, len(self.coding.node_of_column)), np.nan, order="F")
        for column, value in do.items():
            values[:, column] = value
        encoded, forced = np.zeros((len(self.variables), n)), self._variables_of(do)
        for node in {self.coding.node_of_column[column] for column in do}:
            encoded[list(self.coding.members[node])] = self._encode_reference(node, values)
        wanted = self._variables_of(self.coding.node_of_column if needed is None else needed)
        for mechanism in reversed(self.mechanisms):
            if mechanism.child in wanted - forced:
                wanted.update(mechanism.parents)
        sample = Sample(self.variables, encoded)  # a variable's features are first asked for after it is drawn
        for mechanism in self.mechanisms:
            if mechanism.child in wanted and mechanism.child not in forced:
                noise = np.random.default_rng([entropy, mechanism.child]).standard_normal(n)
                encoded[mechanism.child] = mechanism.decode(sample, noise)
        for blur in self.reading_noise:
            noise = np.random.default_rng([entropy, blur.variable, 2]).standard_normal(n)
            encoded[blur.variable] = self._blurred(blur, encoded[blur.variable], noise)
        for node, (codec, members) in enumerate(zip(self.coding.nodes, self.coding.members, strict=True)):
            if members[0] in wanted:
                values[:, codec.columns] = self._decode_reference(node, encoded)
                if isinstance(codec, Numbers) and len(codec.columns) > 1:
                    own = np.random.default_rng([entropy, members[0], 1])
                    values[:, codec.columns] = codec.with_leftover(values[:, codec.columns], own)
        for column, value in do.items():
            values[:, column] = value
        return values

    def expected(self, position: int, values: np.ndarray) -> np.ndarray:
        """A number's mean, or a category's rows × levels probabilities, given its parents in the reference domain."""
        node = self.coding.node_of_column[position]
        codec, members = self.coding.nodes[node], self.coding.members[node]
        parents = {parent for member in members for parent in self._mechanism_of[member].parents} - set(members)
        encoded = np.zeros((len(self.variables), len(values)))
        for other, theirs in enumerate(self.coding.members):
            if theirs[0] in parents:
                encoded[list(theirs)] = self._encode_reference(other, values)
        unknown = np.isnan(encoded[sorted(parents)]).any(axis=0)
        encoded[:, unknown] = 0
        if isinstance(codec, Levels):
            expected = self._mechanism_of[members[0]].expected(Sample(self.variables, encoded))
            expected = expected[np.argsort(codec.order)].T
        else:
            for member in members:
                mechanism, sample = self._mechanism_of[member], Sample(self.variables, encoded)
                if reading := self._reference_readings.get(member):  # the mean of a bent reading is not the bent mean
                    read = reading.distort(mechanism.decode(sample, QUADRATURE[:, None])).mean(axis=0)
                    encoded[member] = reading.correct(read)
                else:
                    encoded[member] = mechanism.expected(sample)
            expected = self._decode_reference(node, encoded)[:, codec.columns.index(position)]
        expected[unknown] = np.nan
        return expected

    def to_noise(
        self, values: np.ndarray, domain_of_row: np.ndarray | None = None, rng: np.random.Generator | None = None
    ) -> Noise:
        """Of rows without gaps, however far outside the data they lie. A level's noise is drawn from its stretch."""
        encoded, rng = self._encode(values, domain_of_row), rng or np.random.default_rng(0)
        sample, standard, rest = Sample(self.variables, encoded), np.zeros(encoded.shape), np.zeros(encoded.shape)
        for mechanism in self.mechanisms:
            standard[mechanism.child] = mechanism.to_noise(sample, rng)
            rest[mechanism.child] = encoded[mechanism.child] - mechanism.from_noise(sample, standard[mechanism.child])
        return Noise(standard, rest, values - self._decode(encoded), encoded[-1])

    def from_noise(self, noise: Noise, do: Mapping[int, Any] | None = None) -> np.ndarray:
        """The rows that this noise gives, with the columns in `do` set. It undoes `to_noise`."""
        do, encoded = do or {}, np.zeros(noise.standard.shape)
        values = np.full(noise.detail.shape, np.nan)
        for column, value in do.items():
            values[:, column] = value
        forced, given = self._variables_of(do), self._encode(values, noise.domain_of_row)
        encoded[-1], sample = noise.domain_of_row, Sample(self.variables, encoded)
        for mechanism in self.mechanisms:
            v, levels = mechanism.child, self.variables[mechanism.child].levels
            own = given[v] if v in forced else mechanism.from_noise(sample, noise.standard[v]) + noise.rest[v]
            encoded[v] = np.clip(own, 0, levels - 1) if levels else own
        return np.where(np.isnan(values), self._decode(encoded) + noise.detail, values)

    def residuals(self, values: np.ndarray, domain_of_row: np.ndarray | None = None) -> np.ndarray:
        """For tests of fit: each cell's noise, with ties spread. NaN where the cell or one of its parents is a gap."""
        encoded = self._encode(values, domain_of_row)
        rng = np.random.default_rng(len(self.variables))  # each lower seed spreads the ties of that variable
        missing, noise = np.isnan(encoded), np.full(encoded.shape, np.nan)
        whole = Sample(self.variables, encoded)
        for mechanism in self.mechanisms:
            rows = ~missing[[mechanism.child, *mechanism.parents]].any(axis=0)
            if rows.any():
                noise[mechanism.child, rows] = mechanism.encode(whole if rows.all() else whole.take(rows), rng)
        result = np.empty(values.shape)
        for codec, members in zip(self.coding.nodes, self.coding.members, strict=True):
            own = noise[list(members)].T
            if isinstance(codec, Numbers):
                own = own @ codec.loadings / np.sqrt((codec.loadings**2).sum(axis=0) + 1e-18)
            result[:, codec.columns] = own
        return result

    def impute(self, values: np.ndarray, domain_of_row: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The filled values and their uncertainty: a number's mean and deviation, a level and its risk of error."""
        incomplete, width, values = np.flatnonzero(np.isnan(values).any(axis=1)), values.shape[1], self._padded(values)
        filled, uncertainty, rng = values.copy(), np.zeros(values.shape), np.random.default_rng(0)
        step = max(_CELLS_AT_ONCE // len(self.variables), 1)
        for begin in range(0, len(incomplete), step):
            rows = incomplete[begin : begin + step]
            domains = None if domain_of_row is None else domain_of_row[rows]
            gaps = np.isnan(values[rows]) & (np.arange(self.width) < width)
            best, doubt = Estimates(self, values[rows], domains, gaps).all(rng)
            filled[rows], uncertainty[rows] = np.where(gaps, best, values[rows]), np.where(gaps, doubt, 0)
        return filled[:, :width], uncertainty[:, :width]

    def completed(self, values: np.ndarray, domain_of_row: np.ndarray | None = None) -> np.ndarray:
        """With one draw of each hidden cause, and of the true value of each noisy reading. Other gaps stay."""
        if values.shape[1] == self.width and not self.reading_noise:
            return values
        drawn = self._decode(
            self._posterior_draw(self._encode(self._padded(values), domain_of_row), np.random.default_rng(_OWN_STREAM))
        )
        noisy = {blur.variable for blur in self.reading_noise}
        for codec, members in zip(self.coding.nodes, self.coding.members, strict=True):
            if max(codec.columns) < values.shape[1]:
                own = values[:, codec.columns]
                as_read = members[0] not in noisy or isinstance(codec, Codes)  # its columns hold more than the code
                drawn[:, codec.columns] = np.where(np.isnan(own) | as_read, own, drawn[:, codec.columns])
        return drawn

    def _padded(self, values: np.ndarray) -> np.ndarray:
        return np.pad(values, ((0, 0), (0, self.width - values.shape[1])), constant_values=np.nan)

    def _blurred(self, blur: ReadingNoise, true: np.ndarray, noise: np.ndarray) -> np.ndarray:
        warp = self.variables[blur.variable].warp if blur.warped else None
        return warp.inverse(warp.forward(true) + blur.size * noise) if warp else true + blur.size * noise

    def draw_as_read(self, encoded: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Variables × rows, in which each gap holds a draw of what would have been read."""
        drawn = self._posterior_draw(encoded, rng)
        for blur in self.reading_noise:
            drawn[blur.variable] = self._blurred(blur, drawn[blur.variable], rng.standard_normal(drawn.shape[1:]))
        return apply_readings(self.readings, drawn, undo=True)

    def _lines(self, encoded: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        """The rows with no noisy variable's true value, and the lines of `_gaussian`: theirs, then the readings'."""
        noisy, unknown = [blur.variable for blur in self.reading_noise], encoded.copy()
        unknown[noisy] = np.nan
        read = lines_with_gaps(self.variables, encoded) if noisy else []
        return unknown, [*lines_with_gaps(self.variables, unknown), *(read[variable] for variable in noisy)]

    def normal_covariances(self, members: tuple[int, ...], encoded: np.ndarray) -> np.ndarray:
        """Rows × members × members, of numbers that are gaps in these rows, under the nearest normal distribution."""
        lines = self._lines(encoded)[1]
        readings = {blur.variable: at for at, blur in enumerate(self.reading_noise, len(self.variables))}
        wanted = np.cumsum([0, *map(len, lines)])[[readings.get(member, member) for member in members]]
        precision = np.linalg.inv(self._gaussian.covariance + 1e-6 * np.eye(len(self._gaussian.mean)))
        covariances = np.empty((encoded.shape[1], len(members), len(members)))
        for rows, gaps in batches(np.isnan(np.vstack(lines))):
            picked = 1.0 * (gaps[:, :, None] == wanted)
            solved = np.linalg.solve(precision[gaps[:, :, None], gaps[:, None, :]], picked)
            covariances[rows] = (picked.transpose(0, 2, 1) @ solved)[:, None]
        return covariances

    def _posterior_draw(self, encoded: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Of every gap, and of the true value behind every noisy reading."""
        unknown, lines = self._lines(encoded)
        drawn = values_from_lines(self.variables, unknown, self._gaussian.fill(np.vstack(lines), rng), rng)
        for encoder in self.encoders:
            own, hidden = encoder.draw(Sample(self.variables, drawn), rng), list(encoder.hidden)
            drawn[hidden] = np.where(np.isnan(encoded[hidden]), own, encoded[hidden])
        if all(mechanism.is_gaussian for mechanism in self.mechanisms):
            return drawn
        return redraw(self.variables, self.mechanisms, drawn, np.isnan(encoded), _SWEEPS, rng)

    def draw_gaps(self, values: np.ndarray, domain_of_row: np.ndarray | None, rng: np.random.Generator) -> np.ndarray:
        """The rows with one joint draw of their gaps, for multiple imputation."""
        return np.where(
            np.isnan(values), self._decode(self._posterior_draw(self._encode(values, domain_of_row), rng)), values
        )

    def to_dict(self) -> dict[str, Any]:
        plain: dict[str, Any] = _to_plain(self)
        return plain

    @classmethod
    def from_dict(cls, plain: dict[str, Any]) -> "SCM":
        model: SCM = _from_plain(plain)
        return model

    @cached_property
    def _mechanism_of(self) -> dict[int, Mechanism]:
        return {mechanism.child: mechanism for mechanism in self.mechanisms}

    @cached_property
    def linear_part(self) -> LinearPart:
        in_blocks = [member for members in self.coding.members if len(members) > 1 for member in members]
        return LinearPart(self.variables, self.mechanisms, self.reading_noise, in_blocks)

    @cached_property
    def _gaussian(self) -> Gaussian:
        """The normal distribution nearest to the model's own, over all domains."""
        rng, rows = np.random.default_rng(0), max(20_000, 10 * len(self.variables))
        encoded = np.zeros((len(self.variables), rows))
        encoded[-1] = np.arange(rows) % self.variables[-1].levels
        sample = Sample(self.variables, encoded)
        for mechanism in self.mechanisms:
            encoded[mechanism.child] = mechanism.decode(sample, rng.standard_normal(rows))
        lines = [sample.line(variable, True) for variable in range(len(encoded))]
        for blur in self.reading_noise:  # the readings come last
            read, warp = (
                sample.line(blur.variable, blur.warped) + blur.size * rng.standard_normal(rows),
                self.variables[blur.variable].warp,
            )
            lines.append(warp.forward(read) if warp and not blur.warped else read)
        return Gaussian.fit(np.vstack(lines))

    @cached_property
    def _reference_readings(self) -> dict[int, Reading]:
        return {reading.variable: reading for reading in self.readings if reading.domain == 0}

    def _encode_reference(self, node: int, values: np.ndarray) -> np.ndarray:
        rows = zip(self.coding.members[node], self.coding.nodes[node].encode(values), strict=True)
        return np.array([r.correct(row) if (r := self._reference_readings.get(v)) else row for v, row in rows])

    def _decode_reference(self, node: int, encoded: np.ndarray) -> np.ndarray:
        readings = ((self._reference_readings.get(v), encoded[v]) for v in self.coding.members[node])
        return self.coding.nodes[node].decode(np.array([r.distort(row) if r else row for r, row in readings]))

    def _variables_of(self, columns: Iterable[int]) -> set[int]:
        return {member for column in columns for member in self.coding.members[self.coding.node_of_column[column]]}

    def _encode(self, values: np.ndarray, domain_of_row: np.ndarray | None) -> np.ndarray:
        return apply_readings(self.readings, self.coding.encode(values, domain_of_row))

    def _decode(self, encoded: np.ndarray) -> np.ndarray:
        read, values = apply_readings(self.readings, encoded, undo=True), np.empty((encoded.shape[1], self.width))
        for codec, members in zip(self.coding.nodes, self.coding.members, strict=True):
            values[:, codec.columns] = codec.decode(read[list(members)], encoded[-1])
        return values

    @property
    def width(self) -> int:
        return len(self.coding.node_of_column)


def _renumbered(part: Any, offset: int) -> Any:
    """A mechanism, or a piece of one, with `offset` added to the number of every variable but the domain."""
    if isinstance(part, tuple):
        return tuple(_renumbered(item, offset) for item in part)
    if isinstance(part, int | np.integer):
        return part if part == DOMAIN else part + offset
    holding = ("child", "parents", "inputs", "hidden", "variable", "mean", "log_scale", "logits", "terms")
    found = {name: value for name in holding if not isinstance(value := vars(part).get(name), np.ndarray | None)}
    return replace(part, **{name: _renumbered(value, offset) for name, value in found.items()})


# These names, and those of the classes' fields, are part of the saved format.
_NODE_PARTS = (Coding, Numbers, Levels, Variable, NormalScoreTransform, Reading, ReadingNoise, Encoder, GapEncoder)
_MECHANISM_PARTS = (NumberMechanism, CategoryMechanism, LevelTable, Function, Term)
_PARTS = {part.__name__: part for part in (SCM, *_NODE_PARTS, Codes, CodeEncoder, Inputs, *_MECHANISM_PARTS)}


def _to_plain(part: Any) -> Any:
    if is_dataclass(part):
        return {"type": type(part).__name__} | {f.name: _to_plain(getattr(part, f.name)) for f in fields(part)}
    if isinstance(part, np.ndarray):
        return {"type": "array", "values": part.tolist()}
    if isinstance(part, tuple):
        return [_to_plain(item) for item in part]
    return part.item() if isinstance(part, np.generic) else part


def _from_plain(plain: Any) -> Any:
    if isinstance(plain, list):
        return tuple(_from_plain(item) for item in plain)
    if not isinstance(plain, dict):
        return plain
    if plain["type"] == "array":
        return np.array(plain["values"])
    return _PARTS[plain["type"]](**{name: _from_plain(value) for name, value in plain.items() if name != "type"})
