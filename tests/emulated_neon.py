"""A pytest plugin that offers the `neon` build on x86, by passing each call to qemu. See benchmarks/neon.sh.

The tensors that a call points into are copied to shared memory, and back after it.
"""

import ctypes
import mmap
import os
import struct
import subprocess
import tempfile
import threading
import weakref
from functools import partial

import torch

from creole_mt.backends.cpu import builds, ops

SHARED_BYTES, HEADER = 1 << 30, struct.Struct("8d40q")
storages = weakref.WeakValueDictionary()


def data_ptr(tensor, original=torch.Tensor.data_ptr):
    storage = tensor.untyped_storage()
    storages[storage.data_ptr()] = storage
    return original(tensor)


class Library:
    def __init__(self, command):
        file = self._file = tempfile.NamedTemporaryFile()  # noqa: SIM115
        file.truncate(SHARED_BYTES)
        self._memory, self._lock = mmap.mmap(file.fileno(), SHARED_BYTES), threading.Lock()
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        self._server = subprocess.Popen([*command, file.name, str(SHARED_BYTES)], **pipes)
        self._base = int(self._server.stdout.readline())
        for name in ops._SIGNATURES:
            if self.ask("has", name) == "1":
                setattr(self, name, partial(self._call, name))

    def ask(self, kind, name):
        print(kind, name, file=self._server.stdin)
        answer = self._server.stdout.readline()
        assert answer, f"{name} crashed"
        return answer.strip()

    def _call(self, name, *arguments):
        with self._lock:
            self._end, self._copies, words, doubles = HEADER.size, {}, [], []
            for code, value in zip(ops._SIGNATURES[name].replace(" ", ""), arguments, strict=True):
                if code == "d":
                    doubles.append(value)
                elif name in ("int8_encode", "int8_step") and len(words) == 1:
                    words.append(self._share_network(value))
                else:
                    words.append(self._share(value) if code == "p" else int(value))
            HEADER.pack_into(self._memory, 0, *(doubles + [0] * 8)[:8], *(words + [0] * 40)[:40])
            status = self.ask("call", name)
            for start, (offset, size) in self._copies.items():
                ctypes.memmove(start, self._memory[offset : offset + size], size)
            return status.encode() or None

    def _place(self, content):
        offset = -(-self._end // 64) * 64
        self._end = offset + len(content)
        self._memory[offset : self._end] = content
        return offset

    def _share(self, pointer):
        """The same place in the server's memory. A number that points into no tensor stays as it is."""
        for start, storage in list(storages.items()):
            if pointer and start <= pointer < start + (size := storage.nbytes()):
                if start not in self._copies:
                    self._copies[start] = self._place(ctypes.string_at(start, size)), size
                return self._base + self._copies[start][0] + pointer - start
        return pointer or 0

    def _share_network(self, address):
        """Its struct holds pointers of its own."""
        words = memoryview(ctypes.string_at(address, storages[address].nbytes())).cast("q")
        return self._base + self._place(struct.pack(f"{len(words)}q", *map(self._share, words)))


def pytest_configure():
    kernels = builds.available_kernels()
    torch.Tensor.data_ptr = data_ptr
    ops._constant = lambda library, name: int(library.ask("read", name))
    kernels["neon"] = ops.Kernels("neon", Library(["qemu-aarch64", os.environ["NEON_SERVER"]]))
