"""The cochlea's filters."""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

from ser import SAMPLE_RATE
from ser.errors import UserError
from ser.features.recursion import recursive_filter
from ser.features.tunable import Tunable

NYQUIST = SAMPLE_RATE / 2
ORDER = 4
# A fourth-order gammatone's envelope decays at 1.019 times its equivalent rectangular bandwidth.
DECAY_PER_BANDWIDTH = 2 * math.pi * 1.019
FORGOTTEN = 32  # time constants after which under 1e-10 of a gammatone's response remains


class CochlearFilterbank(Tunable):
    """Constant-Q fourth-order gammatones of unit gain. (batch, samples) -> (batch, channels + 1, samples).

    `channels` centres span `low` to `high` Hz in equal ratios, and one more below feeds the lateral
    difference. `q` is a centre over its equivalent rectangular bandwidth.
    """

    def __init__(self, low: float, high: float, channels: int, q: float, trainable: bool = False) -> None:
        super().__init__(channels + 1, trainable)
        if not low < high < NYQUIST:
            raise UserError(f"The filters need low < high < {NYQUIST:g} Hz, not low={low:g}, high={high:g}.")
        if channels < 2:
            raise UserError(f"channels must be at least 2, to span low to high, not {channels}.")
        self.lowest, self.high, self.q = low * (low / high) ** (1 / (channels - 1)), high, q
        if not 1 <= q <= self.lowest:
            raise UserError(
                f"q={q:g} must be at least 1, and leave the lowest filter ({self.lowest:.3g} Hz) "
                "at least 1 Hz wide. Change q, or raise low."
            )

    @property
    def centres(self) -> Tensor:
        """(filters,) in Hz. Training scales the odds against Nyquist, so that none can pass it."""
        scale = self.frequency_scale
        initial = self.lowest * (self.high / self.lowest) ** torch.linspace(
            0, 1, len(scale), dtype=scale.dtype, device=scale.device
        )
        return initial * scale / (1 + (scale - 1) * initial / NYQUIST)

    @property
    def bandwidths(self) -> Tensor:
        """(filters,) equivalent rectangular bandwidths in Hz."""
        return self.centres / self.q * self.width_scale

    @property
    def memory(self) -> float:
        """Seconds after which every filter has forgotten a sample, however it is trained."""
        return FORGOTTEN * self.longest_stretch * self.q / (DECAY_PER_BANDWIDTH * self.lowest)

    def design(self) -> tuple[Tensor, Tensor]:
        """Gains and complex poles (filters,). A filter is the real part of `gain / (1 - pole / z) ** 4`."""
        angle = 2 * math.pi / SAMPLE_RATE * self.centres
        radius = torch.exp(-DECAY_PER_BANDWIDTH / SAMPLE_RATE * self.bandwidths)
        at_centre = ((1 - radius) ** -ORDER + (1 - torch.polar(radius, -2 * angle)) ** -ORDER).abs() / 2
        return 1 / at_centre, torch.polar(radius, angle)

    def forward(self, waves: Tensor) -> Tensor:
        return recursive_filter(waves, *self.state_space()).transpose(0, 1)

    def state_space(self) -> tuple[Tensor, Tensor, Tensor]:
        """The transition, drive and readout that `recursive_filter` takes."""
        gain, pole = self.design()
        # One-pole sections in a row. Each takes a share of the gain, so that float32 holds all their states.
        order = torch.arange(ORDER, device=gain.device)
        share = gain.detach()[:, None, None] ** (1 / ORDER)
        cascade = (share ** (order[:, None] - order)).tril()
        times_pole = torch.stack([torch.view_as_real(pole), torch.view_as_real(1j * pole)], dim=2)
        transition = torch.einsum("fij,fkl->fikjl", cascade, times_pole).reshape(-1, 2 * ORDER, 2 * ORDER)
        drive = pad(cascade[:, :, :1] * gain[:, None, None] / share ** (ORDER - 1), (0, 1)).flatten(1)
        readout = torch.eye(2 * ORDER, dtype=gain.dtype, device=gain.device)[-2].expand_as(drive)
        return transition, drive, readout


def sections(gain: Tensor, pole: Tensor) -> Tensor:
    """A design as the kernels run it: (filters, 4) of `enter_change, enter_value, keep, feedback`.

    A section holds its complex state as `value`, the real part, and `change`, what the pole will add to it:

        change, value = keep * change + feedback * value + added_change, value + change + added_value

    Each section adds its predecessor's state, and the first a sample times `enter`. This takes two
    products a section and, unlike a direct-form biquad, keeps a narrow, low filter accurate in float32.
    """
    step = pole - 1
    return torch.stack([gain * step.real, gain, 1 + 2 * step.real, -step.abs().square()], dim=1)


def design_gradient(gain: Tensor, pole: Tensor, sensitivities: Tensor) -> tuple[Tensor, Tensor]:
    """A loss's gradients for `gain` and `pole`, from the kernel's `sensitivities` (3, filters).

    A filter's derivative by its pole is the order times the output of one more section.
    """
    output, change, real = sensitivities.double()
    imaginary = ((pole.real - 1) * real - change) / pole.imag
    return output / gain, ORDER * torch.complex(real, -imaginary)
