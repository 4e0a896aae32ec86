"""Arrays in the fake driver's memory, which present themselves as other libraries' do."""

from types import SimpleNamespace

import numpy as np

from bitgrove.runtime.cuda import dlpack


class Plain:
    """Has the CUDA array interface. `host` is a NumPy view of its memory, as that stands."""

    def __init__(self, driver, host, stream=None):
        self.driver, self.host, self.stream = driver, host, stream
        self.shape, self.ndim = host.shape, host.ndim

    @classmethod
    def of(cls, driver, values, stream=None, device=0):
        """The values arrive only when the stream is waited for."""
        address = driver.allocate(max(values.nbytes, 1), device)
        host = driver.memory[address][0][: values.nbytes].view(values.dtype).reshape(values.shape)
        if stream is None:
            host[...] = values
        else:
            driver.enqueue(stream, lambda: np.copyto(host, values))
        return cls(driver, host, stream)

    def view(self, change):
        return type(self)(self.driver, change(self.host), self.stream)

    def interface(self):
        kept = {key: self.host.__array_interface__[key] for key in ("shape", "strides", "typestr")}
        return {**kept, "data": (self.host.ctypes.data, not self.host.flags.writeable)}

    @property
    def __cuda_array_interface__(self):
        return {**self.interface(), "version": 3, "stream": self.stream}

    def get(self):
        self.driver._cuStreamSynchronize(self.stream or 1)
        return self.host.copy()


class CupyArray(Plain):
    @property
    def data(self):
        return SimpleNamespace(ptr=self.host.ctypes.data)

    def transpose(self, order):
        return self.view(lambda host: host.transpose(order))


class TorchTensor(Plain):
    is_cuda, device = True, "cuda:0"

    @property
    def __cuda_array_interface__(self):
        return {**self.interface(), "version": 2}

    def detach(self):
        return self

    def data_ptr(self):
        return self.host.ctypes.data

    def permute(self, order):
        return self.view(lambda host: host.transpose(order))


class DlpackOnly:
    def __init__(self, tensor):
        self.tensor = tensor

    def __dlpack_device__(self):
        return dlpack.CUDA, 0

    def __dlpack__(self, *, stream=None):
        assert stream == 1
        driver, own = self.tensor.driver, self.tensor.stream
        driver.enqueue(stream, lambda: driver._cuStreamSynchronize(own))
        return self.tensor.host.__dlpack__()


def libraries(driver, stream):
    """Stand-ins for the modules, with `stream` as the current one."""

    def maker(kind):
        return lambda shape, dtype, device=None: kind(
            driver, Plain.of(driver, np.full(shape, 7, dtype)).host, stream
        )

    current = SimpleNamespace(current_stream=lambda device: SimpleNamespace(cuda_stream=stream))
    types = {name: np.dtype(name) for name in ("bool", "float32", "float64", "int32", "int64")}
    return {
        "cupy": SimpleNamespace(ndarray=CupyArray, empty=maker(CupyArray)),
        "torch": SimpleNamespace(
            Tensor=TorchTensor, empty=maker(TorchTensor), cuda=current, **types
        ),
    }
