"""Does what predict.c does, on NumPy's arrays. The arguments are libtfcrt.so and the artifact."""

import ctypes
import sys
from ctypes import byref, c_char_p, c_size_t, c_void_p, py_object

import numpy as np

tfcrt, error = ctypes.CDLL(sys.argv[1]), ctypes.create_string_buffer(4 + 1024)
unwrap = ctypes.PYFUNCTYPE(c_void_p, py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def check(status: int) -> None:
    if status != 0:
        raise RuntimeError(ctypes.string_at(byref(error, 4)).decode())


predict, one = c_void_p(), c_size_t(1)
check(tfcrt.tfcrt_load_file(sys.argv[2].encode(), one, byref(predict), error))

samples = np.array([[1, 0, -1, 2], [0.5, 0.5, 0.5, -2]], np.float32)
chances: np.ndarray = np.zeros((len(samples), 3), np.float32)
capsules = samples.__dlpack__(), chances.__dlpack__()  # Each starts with a DLTensor.
x, y = (c_void_p(unwrap(capsule, b"dltensor")) for capsule in capsules)
check(tfcrt.tfcrt_call_into(predict, x, one, y, one, None, c_size_t(0), error))
np.savetxt(sys.stdout, chances, "%.3f")
