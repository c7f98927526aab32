"""The step before the learner, in which wide blocks become codes, and the way back to the user's columns."""

from dataclasses import dataclass, field, replace

import numpy as np

from causalvae._data.columns.codes import FARTHEST, Codes, code_names
from causalvae._data.columns.coding import NARROW, Coding, row_numbers
from causalvae._data.rows import Rows
from causalvae._data.table import Column, Table, columns_by_node
from causalvae._discovery.codes.decoding import with_decoder
from causalvae._discovery.codes.features import Features
from causalvae._discovery.codes.links import block_links
from causalvae._discovery.codes.plain import node_features
from causalvae._discovery.codes.training import train_encoders
from causalvae._discovery.methods import DagGnnSettings
from causalvae._monitor import Monitor
from causalvae._scm.record import Fit, Shift
from causalvae._stats.gram import inverse_root
from causalvae._stats.groups import centred
from causalvae._stats.ranks import standardised_with_gaps

_FOLDS = 5  # with more, their training rows overlap so much that unrelated blocks agree by chance more often
_MOST_ROWS = 10_000  # train the encoders; the others are only encoded
ABLATIONS = ("codes", "certainty")  # which a benchmark can leave out, as it can a stage
_FEWEST_ROWS = 20  # that show a block


@dataclass(frozen=True, eq=False)
class Coded:
    """`table` has the nodes of `original` in their order, with a few columns of code in each coded block's place."""

    original: Table
    table: Table
    codecs: dict[str, Codes] = field(default_factory=dict)
    shifts: tuple[Shift, ...] = ()  # of the blocks' instruments

    def in_columns(self, table: Table, fit: Fit) -> tuple[Table, Fit]:
        """The table of codes and a fit to it, as the user's table and a fit to that."""
        if not table.coded or fit.model is None:
            return table, fit
        names = [column.name for column in self.table.columns + fit.added]
        position = {column.name: at for at, column in enumerate(self.original.columns + fit.added)}
        nodes = tuple(
            self.codecs.get(fit.graph.names[node])
            or replace(own, columns=tuple(position[names[c]] for c in own.columns))
            for own, node in zip(fit.model.coding.nodes, fit.model.coding.positions, strict=True)
        )
        edges = tuple(
            replace(edge, weight=None) if self.codecs.keys() & {edge.source, edge.target} else edge
            for edge in fit.graph.edges
        )
        # A shift of the mechanism is what matters most, and then the instrument's as the columns show it.
        mechanisms = (shift for shift in fit.shifts if shift.kind != "reading")
        shifts = {(shift.domain, shift.node): shift for shift in (*fit.shifts, *self.shifts, *mechanisms)}.values()
        return self.original, replace(
            fit,
            graph=replace(fit.graph, edges=edges),
            block_links=block_links(self.original, table, fit.graph),
            model=replace(fit.model, coding=Coding(nodes, fit.model.coding.positions)),
            shifts=tuple(sorted(shifts, key=lambda shift: (self.table.domains.index(shift.domain), shift.node))),
        )


def learn_codes(table: Table, settings: DagGnnSettings, monitor: Monitor) -> Coded:
    """Each row's codes come from encoders that did not see it. A block that shares nothing stays as it is."""
    wide = {
        node
        for node, own in columns_by_node(table.columns).items()
        if len(own) > NARROW and (~np.isnan(table.values[:, own])).any(axis=1).sum() >= _FEWEST_ROWS
    }
    if not wide or table.timeline or "codes" in settings.without:
        return Coded(table, table)
    return _trained(table, wide, settings, monitor)


def _trained(table: Table, wide: set[str], settings: DagGnnSettings, monitor: Monitor) -> Coded:
    rows, domains = Rows(table), max(len(table.domains), 1)
    order, domain = rows.balanced_order()[:_MOST_ROWS], rows.encoded[-1].astype(np.intp)
    numbers = row_numbers(rows.encoded[:, order])
    # Copies of a row share a fold, or an encoder would have seen the row that it is judged on.
    fold_of_row = np.random.default_rng(settings.seed).permutation(numbers.max() + 1)[numbers] % _FOLDS
    names = [table.nodes[at] for at in rows.coding.positions]
    columns = {name: own.columns for name, own in zip(names, rows.coding.nodes, strict=True) if name in wide}
    blocks = list[Features]()
    for own in columns.values():
        monitor.report("Preparing the blocks", len(blocks) / len(columns))
        blocks.append(Features.of(table.values[order[:, None], own], domain[order], domains, settings.adaptors))
    plain = [own[order] for name, own in zip(names, node_features(rows, bends=True), strict=True) if name not in wide]
    teachers = np.nan_to_num(
        standardised_with_gaps(centred(np.hstack([np.zeros((len(order), 0)), *plain]), domain[order]))
    )
    trained = train_encoders(blocks, teachers, fold_of_row, "certainty" not in settings.without, monitor)

    codecs, codes, shifts = {}, {}, []
    for (name, own), block, weights in zip(columns.items(), blocks, trained, strict=True):
        if not weights.shape[2]:
            continue
        weights, cells = _aligned(block, weights), table.values[:, own]
        encoder = block.encoder(weights.mean(axis=0))
        held_out = encoder.encode(cells, domain)
        by_fold = (block.values @ weights.astype(np.float32))[fold_of_row, np.arange(len(order))]
        held_out[order] = np.where(block.present[:, None], by_fold, np.nan)
        held_out = held_out.clip(-FARTHEST, FARTHEST)
        codecs[name], codes[name], moved = with_decoder(own, encoder, cells, held_out, domain)
        shifts += [Shift(table.domains[at], name, "reading", size) for at, size in moved.items()]
    return Coded(table, _with_codes(table, codes) if codes else table, codecs, tuple(shifts))


def _aligned(block: Features, weights: np.ndarray) -> np.ndarray:
    """Each fold's weights for codes that are uncorrelated, and turned to match the first fold's."""
    values = block.values[block.present]
    codes = values @ weights.astype(np.float32)
    whitening = np.array([inverse_root(own.T @ own / len(own)).T for own in codes.astype(float)])
    codes = codes @ whitening
    # A code rises with the block's column that it follows most closely.
    first = codes[0].T @ values[:, : len(block.inputs.factors)] @ block.inputs.factors
    reference = codes[0] * np.sign(first[range(len(first)), np.abs(first).argmax(axis=1)])
    left, _, right = np.linalg.svd(codes.transpose(0, 2, 1) @ reference)
    return weights @ whitening @ left @ right


def _with_codes(table: Table, codes: dict[str, np.ndarray]) -> Table:
    columns, values = list[Column](), []
    for node, own in columns_by_node(table.columns).items():
        if node in codes:
            number = replace(table.columns[own[0]], kind="number", levels=(), ordered=False, pooled=())
            columns += [replace(number, name=name) for name in code_names(node, codes[node].shape[1])]
            values.append(codes[node])
        else:
            columns += [table.columns[at] for at in own]
            values.append(table.values[:, own])
    return replace(
        table, columns=tuple(columns), values=np.hstack(values), coded=tuple(codes), formulas=None, censored=()
    )
