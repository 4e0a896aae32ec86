"""LLVM text that asks the running CPU whether it has a level's instructions."""

from collections import defaultdict

from bitgrove.targets.cpu.cpus import Level

_EXTENDED = 0x8000_0000
_EAX, _EBX, _ECX, _EDX = range(4)
_BITS = {
    (1, _ECX): {
        "sse3": 0,
        "ssse3": 9,
        "fma": 12,
        "cx16": 13,
        "sse4.1": 19,
        "sse4.2": 20,
        "movbe": 22,
        "popcnt": 23,
        "osxsave": 27,
        "avx": 28,
        "f16c": 29,
    },
    (1, _EDX): {"sse2": 26},
    (7, _EBX): {
        "bmi": 3,
        "avx2": 5,
        "bmi2": 8,
        "avx512f": 16,
        "avx512dq": 17,
        "avx512cd": 28,
        "avx512bw": 30,
        "avx512vl": 31,
    },
    (7, _ECX): {"avx512vbmi": 1},
    (_EXTENDED + 1, _ECX): {"sahf": 0, "lzcnt": 5},
}
_PLACES = {name: (place, bit) for place, bits in _BITS.items() for name, bit in bits.items()}
# The registers that the operating system must save for a feature to be of use.
_SAVED_STATE = {"avx": 0b0000_0110, "avx512f": 0b1110_0000}

# As bytes, because inline assembly needs a parser that llvmlite only has for the host.
_CPUID = (
    "53",  # push rbx
    "89 f8",  # mov eax, edi
    "31 c9",  # xor ecx, ecx
    "0f a2",  # cpuid
    "89 06",  # mov [rsi], eax
    "89 5e 04",  # mov [rsi + 4], ebx
    "89 4e 08",  # mov [rsi + 8], ecx
    "89 56 0c",  # mov [rsi + 12], edx
    "5b",  # pop rbx
    "c3",  # ret
)
_XGETBV = (
    "31 c9",  # xor ecx, ecx
    "0f 01 d0",  # xgetbv
    "c3",  # ret
)


def baseline_attributes(level: Level) -> str:
    """For code that must run on any CPU of the architecture."""
    if level.architecture != "x86_64":
        return "nounwind"
    return 'nounwind "target-cpu"="x86-64" "target-features"="+sse2"'


def level_check(level: Level, symbol: str) -> str:
    """Defines `i1 @symbol()`."""
    head = f"define internal i1 @{symbol}() {baseline_attributes(level)} {{"
    if not level.features:
        return f"{head}\n  ret i1 true\n}}\n"
    state = sum(bits for name, bits in _SAVED_STATE.items() if name in level.features)
    masks: dict[tuple[int, int], int] = defaultdict(int)
    for name in level.features | ({"osxsave"} if state else set()):
        place, bit = _PLACES[name]
        masks[place] |= 1 << bit

    lines = ["%registers = alloca [4 x i32]"]

    def require(condition: str) -> None:
        n = len(lines)
        lines.append(f"%holds{n} = icmp {condition}")
        lines.append(f"br i1 %holds{n}, label %next{n}, label %lacking\nnext{n}:")

    def require_bits(word: str, mask: int) -> None:
        lines.append(f"{word}.bits = and i32 {word}, {mask}")
        require(f"eq i32 {word}.bits, {mask}")

    def ask(leaf: int, register: int) -> str:
        word = f"%word{len(lines)}"
        lines.append(f"call x86_64_sysvcc void @cpu.id(i32 {leaf}, ptr %registers)")
        lines.append(f"{word}.at = getelementptr i32, ptr %registers, i32 {register}")
        lines.append(f"{word} = load i32, ptr {word}.at")
        return word

    for (leaf, register), mask in sorted(masks.items()):
        require(f"uge i32 {ask(leaf & _EXTENDED, _EAX)}, {leaf}")  # the highest leaf that it has
        require_bits(ask(leaf, register), mask)
    if state:
        lines.append("%state = call x86_64_sysvcc i32 @cpu.saved_state()")
        require_bits("%state", state)
    body = "\n  ".join([head, *lines, "ret i1 true\nlacking:", "ret i1 false\n}\n"])
    return "\n".join(
        [body, _raw("void @cpu.id(i32, ptr)", _CPUID), _raw("i32 @cpu.saved_state()", _XGETBV)]
    )


def _raw(signature: str, instructions: tuple[str, ...]) -> str:
    code = bytes.fromhex(" ".join(instructions))
    escaped = "".join(f"\\{byte:02x}" for byte in code)
    return (
        f"define internal x86_64_sysvcc {signature} naked noinline nounwind "
        f'prologue [{len(code)} x i8] c"{escaped}" {{\n  unreachable\n}}\n'
    )
