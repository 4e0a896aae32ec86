"""The C header. The user's text only ever appears in escaped string literals."""

from collections.abc import Iterable, Sequence
from typing import Any

from bitgrove.forest.preprocessing.coders import Vocabulary
from bitgrove.forest.trained import TrainedModel
from bitgrove.program.export.kernel import Entry
from bitgrove.targets.cpu.cpus import Cpu
from bitgrove.targets.cpu.library import Status

_C_TYPES = {"float32": "float", "float64": "double", "int32": "int32_t", "int64": "int64_t"}

_HEADER = """\
/* A decision forest from {library}, compiled by bitgrove for {cpu} on {triple}.
 *
 * Each function reads `n_rows` rows of {MACRO}_N_FEATURES values, one row after another, with NaN
 * for a missing value. It writes `n_rows` rows of its _WIDTH values to `out`, which must not
 * overlap them. It runs on the calling thread, and any number of threads may call at once.
 * A call with no rows only checks the CPU. Link with the maths library (-lm).
 */
#ifndef {prefix}_H_INCLUDED
#define {prefix}_H_INCLUDED

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

#define {MACRO}_N_FEATURES {n_features}
{lists}
/* What the functions return. From {MACRO}_BAD_VALUE up, the model refuses a value in the rows. */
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


def c_header(trained: TrainedModel, entries: Sequence[Entry], prefix: str, cpu: Cpu) -> str:
    macro = prefix.upper()
    return _HEADER.format(
        library="".join(c for c in trained.library if c.isascii() and (c.isalnum() or c == "-")),
        cpu=cpu.name,
        triple=cpu.triple,
        prefix=prefix,
        MACRO=macro,
        n_features=trained.n_inputs,
        lists="".join(f"{line}\n" for line in _lists(trained, macro)),
        statuses=",\n".join(f"    {macro}_{status.name} = {status:d}" for status in Status),
        functions="".join(f"{line}\n" for line in _functions(entries, prefix)),
    )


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
    for name, method in {entry.name: entry.method for entry in entries}.items():
        result, link = f"{prefix}_{name}_t", method.link
        yield ""
        if method.labels is not None:
            yield f"/* Gives positions in {macro}_CLASSES. */"
        yield f"#define {macro}_{name.upper()}_WIDTH {link.width}"
        yield f"typedef {_C_TYPES[link.dtype.name]} {result};"
        for entry in entries:
            if entry.name == name:
                rows = f"const {_C_TYPES[entry.input.dtype.name]} *rows"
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
