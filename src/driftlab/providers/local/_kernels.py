"""Quicker half-precision matrix products on processors that have no instructions for them.

There, PyTorch widens each number to float32 inside its inner loop, sums in float32 and rounds
the result. For more than a few rows it is several times quicker to widen the operands once and
call the float32 routine. The inputs, the precision of the sum and the rounding are the same.
"""

import torch
from torch import nn

_MIN_ROWS = 5
_MANY_ROWS = 64
_BLOCK = 2**20  # weights widened at a time, so that they stay in the processor's cache


class _WidenedLinear(nn.Linear):
    def forward(self, input: torch.Tensor) -> torch.Tensor:
        if input.numel() < _MIN_ROWS * self.in_features:
            return nn.functional.linear(input, self.weight, self.bias)
        if input.numel() >= _MANY_ROWS * self.in_features:
            bias = None if self.bias is None else self.bias.float()
            return nn.functional.linear(input.float(), self.weight.float(), bias).to(input.dtype)
        rows = input.reshape(-1, self.in_features).float()
        weights = torch.split(self.weight, _BLOCK // self.in_features)
        # With the weights on the left, BLAS does not repack them for the sake of a few rows.
        blocks = [block.float() @ rows.T for block in weights]
        product = (blocks[0] if len(blocks) == 1 else torch.cat(blocks)).T
        if self.bias is not None:
            product = product + self.bias
        rounded = product.to(input.dtype, memory_format=torch.contiguous_format)
        return rounded.view(*input.shape[:-1], -1)


def speed_up(network: nn.Module) -> bool:
    """Multiply in float32 where that is quicker, and return whether `network` was changed."""
    weight = next(network.parameters())
    if weight.device.type != "cpu" or weight.dtype == torch.float32 or _is_native(weight.dtype):
        return False
    for module in network.modules():
        if type(module) is nn.Linear:
            module.__class__ = _WidenedLinear
    return True


def _is_native(dtype: torch.dtype) -> bool:
    if not torch.backends.mkldnn.is_available():  # type: ignore[no-untyped-call]
        return False
    if dtype == torch.bfloat16:
        return bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())
    return bool(torch.ops.mkldnn._is_mkldnn_fp16_supported())
