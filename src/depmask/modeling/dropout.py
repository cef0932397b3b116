"""Dropout that is quick on a CPU, where torch draws its mask one number at a time."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

_LEVELS = 1 << 16


def dropout(values: Tensor, rate: float) -> Tensor:
    """The rate is rounded to a multiple of 1/65536. The mask follows torch's random state."""
    if not 0 < rate < 1 - 1 / _LEVELS or values.device.type != "cpu" or torch.compiler.is_compiling():
        return F.dropout(values, rate)
    dropped = round(rate * _LEVELS)
    bits = np.random.SFC64(int(torch.randint(1 << 62, ()))).random_raw((values.numel() + 3) // 4)
    kept = torch.from_numpy((bits.view(np.uint16)[: values.numel()] >= dropped).view(np.uint8))
    # Scaled apart from the mask, since bf16 would round 1 / 0.9 and bias every layer.
    return (values * kept.view(values.shape).to(values.dtype)).mul_(_LEVELS / (_LEVELS - dropped))


class _Dropout(nn.Dropout):
    def forward(self, input: Tensor) -> Tensor:
        return dropout(input, self.p) if self.training else input


def use_quick_dropout(model: nn.Module) -> None:
    for name, module in list(model.named_modules()):
        if type(module) is nn.Dropout:
            model.set_submodule(name, _Dropout(module.p))
