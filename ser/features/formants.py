"""Formants by linear prediction."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from ser import SAMPLE_RATE
from ser.errors import UserError
from ser.features.framing import POWER_FLOOR, suits_kernel

FORMANTS = 3
EDGE_HZ = 50  # a pole this near either end of the band shapes the slope, and is no resonance
LEAST_RADIUS = 0.5  # nor is one whose bandwidth is near half the band
FLAT = 1e-4  # a spectrum with no higher autocorrelation has no shape
NOISE = 1e-7  # added to the power, so that a pure tone leaves something to predict


def levinson(correlation: Tensor) -> Tensor:
    """Autocorrelations (frames, order + 1) -> (frames, order + 1): the prediction-error filter, 1 first."""
    correlation = correlation.T.contiguous()
    taps, error = torch.ones_like(correlation[:1]), correlation[0]
    for order in range(1, len(correlation)):
        reflection = -(taps.flip(0) * correlation[1 : order + 1]).sum(dim=0) / error
        taps = functional.pad(taps, (0, 0, 0, 1))
        taps, error = taps + reflection * taps.flip(0), error * (1 - reflection.square())
    return taps.T


def roots(polynomials: Tensor) -> Tensor:
    """Monic polynomials (frames, order + 1), highest power first -> (frames, order), complex, in no order."""
    if polynomials.is_cuda:  # where `eigvals` takes the matrices one by one, and waits for each
        return roots(polynomials.cpu()).to(polynomials.device)
    if suits_kernel(polynomials, torch.float64):
        from ser.kernels.roots import polynomial_roots

        return torch.from_numpy(polynomial_roots(polynomials.contiguous().numpy()))
    order = polynomials.shape[1] - 1
    shift = torch.eye(order - 1, order).to(polynomials).expand(len(polynomials), -1, -1)
    return torch.linalg.eigvals(torch.cat([-polynomials[:, None, 1:], shift], dim=1))


class Formants(nn.Module):
    """The three lowest resonances of an all-pole model of the spectrum below `ceiling_hz`.

    Stretching that band over the whole unit circle (Makhoul's selective prediction) stands in for resampling.
    """

    cosines: Tensor  # (bins in the band, order + 1): power spectrum to autocorrelation

    def __init__(self, frequencies: Tensor, ceiling_hz: float, order: int) -> None:
        super().__init__()
        band = frequencies[frequencies <= ceiling_hz]
        if ceiling_hz > SAMPLE_RATE / 2 or not 2 * FORMANTS <= order < len(band):
            raise UserError(
                f"Order {order} cannot find formants below {ceiling_hz} Hz. Keep the ceiling at most "
                f"{SAMPLE_RATE // 2} Hz, and the order from {2 * FORMANTS} to {len(band) - 1}."
            )
        self.top_hz = float(band[-1])
        cosines = (math.pi * band[:, None] / self.top_hz * torch.arange(order + 1)).cos()
        cosines[[0, -1]] /= 2  # every other bin also has a mirror image
        self.register_buffer("cosines", cosines / (len(band) - 1), persistent=False)

    def forward(self, power: Tensor) -> Tensor:
        """Power spectra (frames, bins) -> (frames, 3) in Hz. A missing resonance is put at the ceiling."""
        correlation = power[:, : len(self.cosines)].double() @ self.cosines.double()
        total, lagged = correlation[:, :1], correlation[:, 1:]
        # The poles of silence or a click coincide at 0, where they have no angle and no gradient.
        shaped = (lagged.abs() > FLAT * total + POWER_FLOOR).any(dim=1).nonzero()[:, 0]
        poles = roots(levinson(torch.cat([total * (1 + NOISE), lagged], dim=1)[shaped]))
        hertz = poles.angle() * (self.top_hz / math.pi)
        resonant = (hertz > EDGE_HZ) & (hertz < self.top_hz - EDGE_HZ) & (poles.abs() > LEAST_RADIUS)
        lowest = hertz.where(resonant, self.top_hz).topk(FORMANTS, largest=False).values.to(power.dtype)
        return power.new_full((len(power), FORMANTS), self.top_hz).index_copy(0, shaped, lowest)
