"""Training the finder and the line reader with PyTorch, on a GPU where there is one."""

import time
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset

from coilsight.imaging.learned.muon import Muon
from coilsight.marking.examples import Examples
from coilsight.marking.finder import CELL, UNIT_HEIGHT
from coilsight.marking.line_network import UPRIGHT_GAIN
from coilsight.marking.networks import FinderNet, LineNet, line_net_from_onnx, to_onnx
from coilsight.marking.strips import MEAN_GREY

Progress = Callable[[str, float], None]

_POOL_SIZE = 60_000
_KERNEL_RATE = 3.5
"""Muon's learning rate, as a multiple of Adam's."""
_PACE = {"cuda": (2, 256, 96), "cpu": (6, 16, 6)}
"""Steps for each round of fresh examples, and strips and windows in a step."""


def fit_networks(
    draw: Callable[[int], Examples],
    rounds: int,
    *,
    seconds: float,
    workers: int,
    seed: int,
    progress: Progress,
) -> tuple[bytes, bytes]:
    """Train a finder and a line reader from nothing, for `rounds` or `seconds`, and return them as ONNX.

    `draw(round)` makes fresh examples, on `workers` other processes. Batches come from the latest ones.
    """
    torch.manual_seed(seed)
    fresh = iter(DataLoader(_Rounds(draw, rounds), batch_size=None, num_workers=workers))
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    torch.backends.cudnn.benchmark = True
    finder, reader = FinderNet(), LineNet()
    both = nn.ModuleList([finder, reader]).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    steps, strip_count, window_count = _PACE[device.type]
    step = _descent(both, rate=3.5e-3, decay=0.015)
    windows, strips = _Pool(device), _Pool(device)
    share, started, pictures = 0.5 / rounds, 0.0, 0
    for done, examples in enumerate(fresh, 1):
        windows.add(examples.windows, examples.boxes)
        strips.add(examples.strips, examples.labels, examples.places)
        for _ in range(steps):
            with torch.autocast(device.type, torch.bfloat16, enabled=device.type == "cuda"):
                finding = _finder_loss(finder, *windows.batch(window_count))
                reading = _line_loss(reader, *strips.batch(strip_count), guidance=max(1 - 5 * share, 0))
            step(finding + reading, share)
        started = started or time.monotonic()  # The first round is slow, with the device starting up.
        pictures += len(examples.windows)
        before, share = share, min(max((done + 0.5) / rounds, (time.monotonic() - started) / seconds), 1)
        if int(50 * share) > int(50 * before):
            progress(f"{pictures:,} pictures, losses {finding.item():.2f} and {reading.item():.2f}", share)
        if share == 1:
            break
    return to_onnx(finder), to_onnx(reader)


def adapt_line_network(
    exported: bytes, draw: Callable[[int], Examples], steps: int, *, seed: int, progress: Progress
) -> bytes:
    """Go on training an exported line reader, gently, on the batch `draw(step)` at each step."""
    torch.manual_seed(seed)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    reader = line_net_from_onnx(exported).to(device)
    step = _descent(reader, rate=2.5e-4, decay=0.0)
    for done in range(steps):
        examples = draw(done)
        order = torch.randperm(len(examples.strips))
        batch = (
            torch.from_numpy(array)[order].to(device)
            for array in (examples.strips, examples.labels, examples.places)
        )
        step(_line_loss(reader, *batch, guidance=0), (done + 0.5) / steps)
        progress("Training", (done + 1) / steps)
    return to_onnx(reader)


class _Rounds(Dataset):
    def __init__(self, draw: Callable[[int], Examples], rounds: int) -> None:
        self._draw, self._rounds = draw, rounds

    def __len__(self) -> int:
        return self._rounds

    def __getitem__(self, index: int) -> Examples:
        return self._draw(index)


class _Pool:
    """The latest examples, kept on the training device."""

    def __init__(self, device: torch.device) -> None:
        self._device, self._added = device, 0
        self._stores: Sequence[Tensor] = ()

    def add(self, *arrays: Tensor) -> None:
        self._stores = self._stores or [
            torch.empty(_POOL_SIZE, *array.shape[1:], dtype=array.dtype, device=self._device)
            for array in arrays
        ]
        places = torch.arange(self._added, self._added + len(arrays[0]), device=self._device) % _POOL_SIZE
        for store, array in zip(self._stores, arrays, strict=True):
            store[places] = array.to(self._device)
        self._added += len(places)

    def batch(self, count: int) -> list[Tensor]:
        places = torch.randint(min(self._added, _POOL_SIZE), (count,), device=self._device)
        return [store[places] for store in self._stores]


def _descent(network: nn.Module, *, rate: float, decay: float) -> Callable[[Tensor, float], None]:
    """A function that steps down a loss, given the share of training done: the rate warms up, then falls to 0.

    Kernels move along their orthogonalised momentum, as in Jordan's Muon, and the rest by Adam.
    """
    parameters = dict(network.named_parameters())
    kernels = [parameters.pop(name) for name in list(parameters) if name.endswith("conv.weight")]
    muon = Muon(kernels, decay)
    adam = torch.optim.Adam(parameters.values(), rate, betas=(0.9, 0.98))

    def step(loss: Tensor, share: float) -> None:
        adam.param_groups[0]["lr"] = now = rate * min(share / 0.02, 1 - share)
        network.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 5.0)
        adam.step()
        muon.step(_KERNEL_RATE * now)

    return step


def _vary(strips: Tensor) -> Tensor:
    """Change each strip's contrast, and give half of them the other polarity."""
    luck = torch.rand(2, len(strips), 1, 1, device=strips.device)
    gain = torch.exp(0.7 * (luck[0] - 0.5)) * torch.sign(luck[1] - 0.5)
    return ((strips.float() - MEAN_GREY) * gain + MEAN_GREY).clamp(1, 255) * (strips > 0)


def _line_loss(reader: LineNet, strips: Tensor, labels: Tensor, places: Tensor, *, guidance: float) -> Tensor:
    """CTC on most of the batch. The rest is turned over, so that the network learns which way is up.

    `guidance` weighs each symbol's loss at its true place, which spares CTC the slow search for the symbols.
    """
    kept = len(strips) - max(len(strips) // 8, 1)
    strips = _vary(strips).roll(int(torch.randint(-2, 3, ())), 2)
    logits = reader(torch.cat([strips[:kept], strips[kept:].flip(1, 2)])).float()
    lengths = (labels > 0).sum(1)
    symbols = logits[:kept, :, :-1].log_softmax(2).transpose(0, 1)
    columns = torch.full((kept,), len(symbols))
    reading = functional.ctc_loss(
        symbols, labels[:kept].long(), columns, lengths[:kept].cpu(), reduction="sum", zero_infinity=True
    )
    if guidance:
        rows = torch.arange(kept, device=strips.device)[:, None]
        placed = symbols[places[:kept].long() // 4, rows, labels[:kept].long()]
        reading = reading - guidance * (placed * (places[:kept] > 0)).sum()
    # Padding says nothing of direction, and strips are padded less when they are read.
    inside = strips.amax(1)[:, 2::4] > 0
    inside = torch.cat([inside[:kept], inside[kept:].flip(1)])
    upright = (logits[..., -1] * inside).sum(1) * UPRIGHT_GAIN
    direction = functional.softplus(-upright[:kept]).mean() + functional.softplus(upright[kept:]).mean()
    return reading / kept / 6 + direction / 3


def _finder_loss(finder: FinderNet, windows: Tensor, boxes: Tensor) -> Tensor:
    cells = finder(_vary(windows)).float()
    centres = torch.arange(cells.shape[-1], device=cells.device) * CELL + (CELL - 1) / 2
    row, col, length, height, angle = boxes[..., None, None].unbind(2)
    cos, sin, size = angle.cos(), angle.sin(), height.clamp(min=1)
    down, right = centres[:, None] - row, centres - col
    along, below = right * cos + down * sin, down * cos - right * sin
    core = (
        (height > 0) & (along.abs() < length / 2 + 1) & (below.abs() < (0.25 * height).clamp(min=0.55 * CELL))
    )
    core = core & (windows[:, None, CELL // 2 :: CELL, CELL // 2 :: CELL] > 0)
    shape = [
        (size / UNIT_HEIGHT).log(),
        (2 * angle).cos(),
        (2 * angle).sin(),
        below * sin / size,
        -below * cos / size,
    ]
    errors = torch.stack(torch.broadcast_tensors(*shape), 2) - cells[:, None, 1:]
    # Every line counts alike, however few cells it covers.
    weights = core / core.sum((2, 3), keepdim=True).clamp(min=8)
    geometry = (errors.abs().sum(2) * weights).sum() / weights.sum().clamp(min=1)
    inside = core.any(1).float()
    presence = functional.binary_cross_entropy_with_logits(cells[:, 0], inside, 1 + inside)
    return 6 * presence + geometry
