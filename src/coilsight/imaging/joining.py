"""Joining the pieces of a long defect into one row."""

from typing import NamedTuple

import numpy as np

from coilsight.imaging.finder import Regions
from coilsight.imaging.findings import Batch, Shapes
from coilsight.imaging.labelling import Longs
from coilsight.imaging.measuring import ADDED, AVERAGED, HIGHEST, LOWEST, SUMS
from coilsight.imaging.moments import shifted


class Chain(NamedTuple):
    """A long defect so far."""

    whole: Batch
    """One region: all its pieces together."""
    ends: Longs
    """The last runs of the pieces that may go on."""


def join_pieces(
    chains: tuple[Chain, ...], batch: Batch, regions: Regions, last: bool
) -> tuple[list[Batch], Batch, tuple[Chain, ...]]:
    """Sort a block's regions into finished defects and pieces of unfinished ones; and return the open chains."""
    runs, offsets = regions.runs, regions.offsets
    is_piece = regions.cut.copy()
    for row in {int(row) for chain in chains for row in chain.ends[:, 0]}:
        is_piece |= (batch.sums["top"] <= row + 1) & (row + 1 < batch.sums["bottom"])

    open_chains = list(chains)
    for index in np.flatnonzero(is_piece).tolist():
        own, piece = runs[offsets[index] : offsets[index + 1]], batch.take([index])
        linked = [_continues(chain, piece, own) for chain in open_chains]
        if not (regions.cut[index] or any(linked)):
            is_piece[index] = False
            continue
        parts = [chain for chain, link in zip(open_chains, linked, strict=True) if link]
        parts.append(Chain(piece, own[(own[:, 0] == own[-1, 0]) & regions.cut[index]]))
        open_chains = [chain for chain, link in zip(open_chains, linked, strict=True) if not link]
        whole = _merge([part.whole for part in parts])
        open_chains.append(Chain(whole, np.concatenate([part.ends for part in parts])))

    finished, waiting = [batch.take(~is_piece)], []
    for chain in open_chains:
        ends = chain.ends[chain.ends[:, 0] + 1 >= regions.open_from]
        if len(ends) and not last:
            waiting.append(Chain(chain.whole, ends))
        else:
            finished.append(chain.whole)
    return finished, batch.take(is_piece), tuple(waiting)


def _continues(chain: Chain, piece: Batch, runs: Longs) -> bool:
    if piece.values.size and piece.values.argmax() != chain.whole.values.argmax():
        return False
    ends = chain.ends[:, None]
    runs = runs[np.isin(runs[:, 0], chain.ends[:, 0] + 1)]
    return bool(
        ((runs[:, 0] == ends[..., 0] + 1) & (runs[:, 1] <= ends[..., 2]) & (ends[..., 1] <= runs[:, 2])).any()
    )


def _merge(pieces: list[Batch]) -> Batch:
    """Box, area, moments and grey sums come out exact; hull and percentiles are estimates from the pieces."""
    sums, whole = np.concatenate([piece.sums for piece in pieces]), np.zeros(1, SUMS)
    shares = sums["shape"][:, 0] / sums["shape"][:, 0].sum()
    for names, combine in ((LOWEST, np.min), (HIGHEST, np.max), (ADDED, np.sum), (AVERAGED, shares.dot)):
        for name in names:
            whole[name] = combine(sums[name])
    for name in ("shape", "contrast", "signed"):
        moments = shifted(sums[name], sums["top"] - whole["top"], sums["left"] - whole["left"])
        whole[name] = np.sum(moments, axis=1)
    values = shares[None] @ np.concatenate([piece.values for piece in pieces])
    shapes = None
    if kept := [piece.shapes for piece in pieces if piece.shapes is not None]:
        runs = np.concatenate([part.runs[slice(*part.bounds[0])] for part in kept])
        shapes = Shapes(runs, np.array([[0, len(runs)]]), kept[0].crops)
    return Batch(pieces[0].origin, whole, values, shapes)
