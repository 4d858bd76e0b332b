"""Device and precision selection. Neither is a pipeline parameter, so a change of hardware invalidates no stage."""

import ctypes
import os
import platform
import shutil
from dataclasses import dataclass
from typing import Self

import torch

# Options of glibc's `mallopt`.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3


@dataclass(frozen=True)
class DeviceContext:
    """The `device` to compute on, and whether to autocast to `bfloat16`."""

    device: torch.device
    bfloat16: bool

    @classmethod
    def detect(cls, precision: str = "auto") -> Self:
        """Select CUDA if available, and bfloat16 if `precision` is "auto" and the device supports it natively.

        Emulated bfloat16 is slower than float32.
        """
        if torch.cuda.is_available():
            device = torch.device("cuda")
            has_native_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            device = torch.device("cpu")
            capabilities = torch.cpu.get_capabilities()
            has_native_bfloat16 = any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16"))
        return cls(device, has_native_bfloat16 and precision == "auto")

    @property
    def is_gpu(self) -> bool:
        return self.device.type == "cuda"

    @property
    def can_compile(self) -> bool:
        """Whether the C++ compiler that `torch.compile` requires is installed."""
        return bool(shutil.which(os.environ.get("CXX", "g++")))

    def autocast(self) -> torch.autocast:
        """Return a bfloat16 autocast context, which is disabled unless `bfloat16` is set."""
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16)

    def describe(self) -> dict[str, str]:
        """Return the device name, the precision and the torch version."""
        if self.is_gpu:
            device_name = torch.cuda.get_device_name()
        else:
            device_name = torch.cpu.get_capabilities().get("cpu_name", "CPU")
        return {
            "device": device_name,
            "precision": "bfloat16" if self.bfloat16 else "float32",
            "torch": str(torch.__version__),
        }


def keep_freed_memory() -> None:
    """Stop glibc from returning freed activations to the kernel, which causes page faults in every step.

    The setting lasts for the life of the process, so call this only in a process dedicated to training.
    """
    if platform.libc_ver()[0] == "glibc":
        for option in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(option, 1 << 30)
