"""The first version of CityHash64, so that generated files can hash a category's text without a library."""

from treecomp.kernel.builder import Builder
from treecomp.kernel.program import Function
from treecomp.kernel.types import CHAR, I32, INDEX, SIZE, U8, U64, Pointer
from treecomp.kernel.values import Constant, Value

_K0, _K1, _K2, _K3 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F, 0xC949D7C7509E6557
_PAIR_MULTIPLIER = 0x9DDFEA08EB382D69
_BYTES = Pointer(U8)


def define_hash(k: Builder) -> Function:
    hasher = _Hasher(k)

    @k.function(text=Pointer(CHAR), length=SIZE, returns=I32)
    def hash(text: Value, length: Value) -> None:
        """The hash of a category's UTF-8 text. An integer label's text is its decimal digits."""
        data, n = k.let("data", text.view(_BYTES)), k.let("n", length.to(INDEX))
        for longest, method in (
            (0, hasher.empty),
            (3, hasher.up_to_3),
            (8, hasher.up_to_8),
            (16, hasher.up_to_16),
            (32, hasher.up_to_32),
            (64, hasher.up_to_64),
        ):
            with k.when(n <= longest):
                k.give(method(data, n).to(I32))
        k.give(hasher.longer(data, n).to(I32))

    return hash


class _Hasher:
    def __init__(self, k: Builder) -> None:
        self._k = k

        @k.function(data=_BYTES, size=INDEX, returns=U64)
        def little_endian(data: Value, size: Value) -> None:
            word = k.variable("word", 0, U64)
            for i in k.loop("i", size):
                k.assign(word, word | (data[i].to(U64) << (i * 8).to(U64)))
            k.give(word)

        self._little_endian = little_endian

    def _word(self, data: Value, size: int = 8) -> Value:
        return self._k.let("word", self._k.call(self._little_endian, data, size))

    def _rotate(self, x: Value, by: Value | int) -> Value:
        x = self._k.let("x", x)
        return (x >> by) | (x << (64 - by if isinstance(by, int) else Constant(U64, 64) - by))

    def _fold(self, x: Value) -> Value:
        x = self._k.let("x", x)
        return x ^ (x >> 47)

    def _pair(self, u: Value, v: Value) -> Value:
        v = self._k.let("v", v)
        return self._fold((v ^ self._fold((u ^ v) * _PAIR_MULTIPLIER)) * _PAIR_MULTIPLIER) * _PAIR_MULTIPLIER

    def _stir(self, data: Value, a: Value, b: Value) -> tuple[Value, Value]:
        """Two words from 32 bytes and two seeds."""
        w, x, y, z = (self._word(data + offset) for offset in range(0, 32, 8))
        start = self._k.let("a", a + w)
        end = self._k.let("a", start + x + y)
        second = self._rotate(b + start + z, 21) + self._rotate(end, 44) + start
        return self._k.let("first", end + z), self._k.let("second", second)

    def empty(self, data: Value, n: Value) -> Value:
        return self._k.variable("constant", _K2, U64)

    def up_to_3(self, data: Value, n: Value) -> Value:
        first, middle, last = (data[i].to(U64) for i in (0, n >> 1, n - 1))
        return self._fold(((first + (middle << 8)) * _K2) ^ ((n.to(U64) + (last << 2)) * _K3)) * _K2

    def up_to_8(self, data: Value, n: Value) -> Value:
        return self._pair(n.to(U64) + (self._word(data, 4) << 3), self._word(data + (n - 4), 4))

    def up_to_16(self, data: Value, n: Value) -> Value:
        last = self._word(data + (n - 8))
        return self._pair(self._word(data), self._rotate(last + n.to(U64), n.to(U64))) ^ last

    def up_to_32(self, data: Value, n: Value) -> Value:
        a, b = self._word(data) * _K1, self._word(data + 8)
        c, d = self._word(data + (n - 8)) * _K2, self._word(data + (n - 16)) * _K0
        return self._pair(
            self._rotate(a - b, 43) + self._rotate(c, 30) + d, a + self._rotate(b ^ _K3, 20) - c + n.to(U64)
        )

    def up_to_64(self, data: Value, n: Value) -> Value:
        def half(a: Value, second: Value, third: Value, z: Value) -> tuple[Value, Value]:
            end = self._k.let("a", a + second + third)
            spread = self._rotate(a + z, 52) + self._rotate(a, 37) + self._rotate(a + second, 7)
            return end + z, spread + self._rotate(end, 31)

        head = [self._word(data + offset) for offset in range(0, 32, 8)]
        tail = [self._word(data + (n + offset)) for offset in range(-32, 0, 8)]
        v = half(head[0] + (n.to(U64) + tail[2]) * _K0, head[1], head[2], head[3])
        w = half(head[2] + tail[0], tail[1], tail[2], tail[3])
        return self._fold(self._fold((v[0] + w[1]) * _K2 + (w[0] + v[1]) * _K0) * _K0 + v[1]) * _K2

    def longer(self, data: Value, n: Value) -> Value:
        k, length = self._k, n.to(U64)
        y = k.variable("y", self._word(data + (n - 16)) ^ _K1)
        v = [k.variable("v", part) for part in self._stir(data + (n - 64), length, y)]
        w = [k.variable("w", part) for part in self._stir(data + (n - 32), length * _K1, Constant(U64, _K0))]
        z = k.variable("z", (self._word(data + (n - 56)) ^ _K0) + self._fold(v[1]) * _K1)
        x = k.variable("x", self._rotate(z + self._word(data), 39) * _K1)
        k.assign(y, self._rotate(y, 33) * _K1)
        for start in k.loop("start", (n - 1) & -64, step=64):
            chunk = k.let("chunk", data + start)
            new_x = k.let("x", (self._rotate(x + y + v[0] + self._word(chunk + 16), 37) * _K1) ^ w[1])
            k.assign(y, (self._rotate(y + v[1] + self._word(chunk + 48), 42) * _K1) ^ v[0])
            k.assign(x, self._rotate(z ^ w[0], 33))
            k.assign(z, new_x)
            stirred = [*self._stir(chunk, v[1] * _K1, z + w[0]), *self._stir(chunk + 32, x + w[1], y)]
            for variable, value in zip(v + w, stirred, strict=True):
                k.assign(variable, value)
        return self._pair(self._pair(v[0], w[0]) + self._fold(y) * _K1 + z, self._pair(v[1], w[1]) + x)
