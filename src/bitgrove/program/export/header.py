"""The C header. The user's text only ever appears in escaped string literals, or as a C name."""

from collections.abc import Iterable, Sequence
from typing import Any

from bitgrove.forest.preprocessing.coders import Vocabulary
from bitgrove.forest.trained import TrainedModel
from bitgrove.program.export.interface import Interface, Member, Struct, c_type
from bitgrove.program.export.models import Entry
from bitgrove.targets.cpu.cpus import Cpu
from bitgrove.targets.cpu.library import Status

_FRAME = """\
/* {origin}, compiled by bitgrove for {cpu} on {triple}.
 *
{usage}
 */
#ifndef {prefix}_H_INCLUDED
#define {prefix}_H_INCLUDED

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

{definitions}
/* What the functions return. From {MACRO}_BAD_VALUE up, a value is refused. */
enum {{
{statuses}
}};

/* A status in words. The text is static. */
const char *{prefix}_error(int status);
{functions}
#ifdef __cplusplus
}}
#endif

#endif
"""
_MODEL_USAGE = """\
 * Each function reads `n_rows` rows of {MACRO}_N_FEATURES values, one row after another, with NaN
 * for a missing value. It writes `n_rows` rows of its _WIDTH values to `out`, which must not
 * overlap them. It runs on the calling thread, and any number of threads may call at once.
 * A call with no rows only checks the CPU. Link with the maths library (-lm)."""
_KERNEL_USAGE = """\
 * Fill in every member of both structs, and call {prefix}_run. Arrays are in C order, and those
 * of the results must not overlap any other. Strings are UTF-8, and a string result points to
 * an argument's string or to a static one. The function runs on the calling thread, and any
 * number of threads may call at once. Link with the maths library (-lm)."""
_ENCODE_USAGE = """\
/* `texts` has the shape of `rows`. For each categorical feature, these write to `rows` the code
 * of its string, which is UTF-8, or NULL if it is missing. They leave the other values alone. */"""


def model_header(trained: TrainedModel, entries: Sequence[Entry], prefix: str, cpu: Cpu) -> str:
    macro = prefix.upper()
    library = "".join(c for c in trained.library if c.isascii() and (c.isalnum() or c == "-"))
    definitions = [f"#define {macro}_N_FEATURES {trained.n_inputs}", *_lists(trained, macro)]
    origin = f"A decision forest from {library}"
    return _header(origin, _MODEL_USAGE, definitions, _functions(entries, prefix), prefix, cpu)


def kernel_header(interface: Interface, prefix: str, cpu: Cpu) -> str:
    arguments, results = f"{prefix}_arguments", f"{prefix}_results"
    structs = [*_struct(arguments, interface.arguments), "", *_struct(results, interface.results)]
    function = f"int {prefix}_run(const {arguments} *arguments, const {results} *results);"
    return _header("A kernel", _KERNEL_USAGE, structs, ["", function], prefix, cpu)


def _header(
    origin: str,
    usage: str,
    definitions: Iterable[str],
    functions: Iterable[str],
    prefix: str,
    cpu: Cpu,
) -> str:
    macro = prefix.upper()
    return _FRAME.format(
        origin=origin,
        usage=usage.format(prefix=prefix, MACRO=macro),
        cpu=cpu.name,
        triple=cpu.triple,
        prefix=prefix,
        MACRO=macro,
        definitions="".join(f"{line}\n" for line in definitions),
        statuses=",\n".join(f"    {macro}_{status.name} = {status:d}" for status in Status),
        functions="".join(f"{line}\n" for line in functions),
    )


def _struct(name: str, struct: Struct) -> Iterable[str]:
    yield "typedef struct {"
    for member in struct.members.values() or [Member("unused", "int64_t {}", "")]:
        remark = f" /* {member.remark} */" * bool(member.remark)
        yield f"    {member.declaration.format(member.name)};{remark}"
    yield f"}} {name};"


def _lists(trained: TrainedModel, macro: str) -> Iterable[str]:
    if trained.feature_names:
        yield f"#define {macro}_FEATURE_NAMES {_strings(trained.feature_names)}"
    labels = trained.methods["predict"].labels
    if (classes := trained.classes if labels is None else labels) is not None:
        yield f"#define {macro}_CLASSES {_strings(_flat(classes))}"

    coders = trained.preprocessing.coders if trained.preprocessing else {}
    lists = {at: coder.words for at, coder in coders.items() if isinstance(coder, Vocabulary)}
    lists |= {at: words for at, words in trained.categories.items() if words}
    if lists:
        yield "\n/* For these features, counted from 0, pass a category's position in its list. */"
    for feature, words in sorted(lists.items()):
        yield f"#define {macro}_CATEGORIES_{feature} {_strings(words)}"
    if trained.categories_in_order:
        yield "\n/* For each categorical column in turn, pass a category's position in its list. */"
    for number, words in enumerate(trained.categories_in_order or ()):
        yield f"#define {macro}_CATEGORY_LIST_{number} {_strings(words)}"


def _functions(entries: Sequence[Entry], prefix: str) -> Iterable[str]:
    macro = prefix.upper()
    if encoders := [entry for entry in entries if not entry.method]:
        yield f"\n{_ENCODE_USAGE}"
    for entry in encoders:
        rows = f"{c_type(entry.input.dtype)} *rows"
        yield f"int {entry.symbol(prefix)}(const char *const *texts, size_t n_rows, {rows});"
    for name, method in {entry.name: entry.method for entry in entries if entry.method}.items():
        result, link = f"{prefix}_{name}_t", method.link
        yield ""
        if method.labels is not None:
            yield f"/* Gives positions in {macro}_CLASSES. */"
        yield f"#define {macro}_{name.upper()}_WIDTH {link.width}"
        yield f"typedef {c_type(link.dtype)} {result};"
        for entry in entries:
            if entry.name == name:
                rows = f"const {c_type(entry.input.dtype)} *rows"
                yield f"int {entry.symbol(prefix)}({rows}, size_t n_rows, {result} *out);"


def _flat(classes: Any) -> list[Any]:
    return [label for each in classes for label in (each if getattr(each, "ndim", 0) else [each])]


def _strings(values: Iterable[object]) -> str:
    """An initialiser, a value to a line."""
    return "{ \\\n" + "".join(f"    {_literal(str(value))}, \\\n" for value in values) + "}"


def _literal(text: str) -> str:
    """Question marks are escaped too, because of trigraphs."""
    characters = (
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\?' else f"\\{byte:03o}"
        for byte in text.encode(errors="replace")
    )
    return f'"{"".join(characters)}"'
