"""The feature pyramid: FPN, with SEA on its laterals and HQFPN's bottom-up path as options."""

import flax.linen as nn
from jax import Array

from rs_core.layers.conv import Conv
from rs_core.layers.resample import average_blocks, upsample_to
from s2a_jax.config import S2ANetConfig
from s2a_jax.sea import SEA


class BottomUpPath(nn.Module):
    """HQFPN: carries fine detail from C2 and P3 up to P4 and P5."""

    @nn.compact
    def __call__(self, c2: Array, p3: Array, p4: Array, p5: Array) -> list[Array]:
        channels = p3.shape[-1]
        # At stride 2 and dilation 2, every tap falls on a cell that the stride keeps.
        dilated = Conv(channels, name="down3")(p3[:, ::2, ::2])
        pooled = nn.avg_pool(p3, (3, 3), (2, 2), ((1, 1), (1, 1)))
        h4 = Conv(channels, name="out4")(p4 + dilated + pooled)

        detail = average_blocks(c2, 8)
        if detail.shape[-1] != channels:
            detail = Conv(channels, 1, name="project2")(detail)
        h5 = Conv(channels, name="out5")(p5 + Conv(channels, stride=2, name="down4")(h4) + detail)
        return [p3, h4, h5]


class Pyramid(nn.Module):
    """Takes C2..C5 to P3..P7, all of one width."""

    config: S2ANetConfig

    @nn.compact
    def __call__(self, maps: list[Array]) -> list[Array]:
        config, channels = self.config, self.config.channels
        laterals = [Conv(channels, 1, name=f"lateral{i}")(x) for i, x in enumerate(maps[1:])]
        if config.sea:
            laterals = [SEA(config.max_keys, name=f"sea{i}")(x) for i, x in enumerate(laterals)]
        for i in (1, 0):
            laterals[i] += upsample_to(laterals[i + 1], laterals[i])
        levels = [Conv(channels, name=f"out{i}")(x) for i, x in enumerate(laterals)]
        if config.hqfpn:
            levels = BottomUpPath(name="bottom_up")(maps[0], *levels)
        p6 = Conv(channels, stride=2, name="out3")(maps[-1])
        return [*levels, p6, Conv(channels, stride=2, name="out4")(p6)]
