"""The device on which networks are trained, and its arithmetic."""

import torch


def training_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def fast_arithmetic(device_type: str = "cpu") -> torch.autocast:
    """bfloat16 is twice as fast on a processor that has it, and far slower on one that has not."""
    is_fast = torch.cuda.is_bf16_supported(including_emulation=False) if device_type == "cuda" else has_bfloat16()
    return torch.autocast(device_type, torch.bfloat16, enabled=is_fast)


def has_bfloat16() -> bool:
    return torch.cpu._is_avx512_bf16_supported()
