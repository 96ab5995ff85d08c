"""Respells what terminals, debuggers and other languages add, so that fewer forms are left to read."""

import re

from ulpscope.gpu.formats import FORMATS
from ulpscope.gpu.io.readers.failures import Unreadable, shortened
from ulpscope.gpu.io.readers.text.layout import plain_layout
from ulpscope.gpu.io.readers.text.spelling import NUMBER

# Terminal colours, byte-order marks, zero-width spaces, and the end-of-file mark of DOS.
_INVISIBLE = re.compile("\x1b\\[[0-9;]*[A-Za-z]|[\ufeff\u200b\x1a]")
_LINE_END = re.compile("\r+\n|[\r\x85\u2028\u2029]")
_PROMPT = re.compile(
    r"^(?:(?:>>>?|julia>|octave:\d+>|\((?:cuda-|roc)?gdb\)) .*|In \[\d+\]:.*|Out ?\[\d+\]:(?=\s*(?:\[|[\w.]+\()))",
    re.MULTILINE,
)
# The minus sign and full-width forms. Unicode normalisation would also turn 10² into 102.
_ASCII = {ord("−"): ord("-")} | {code + 0xFEE0: code for code in range(0x21, 0x7F)}
_TUPLE = re.compile(r"\([-+.,\d\sef()]*\);?")
_JULIA_EXPONENT = re.compile(r"(\.\d++)f(?=-?\d{1,2}\b)")
_JULIA_TYPE = re.compile(r"\b(Float(?:16|32|64)|U?Int(?:8|16|32|64))(\[[^\[\]]*+\])")
_JULIA_ROWS = re.compile(r"\[((?:[^\[\];]++;)++[^\[\];]++)\]")
_DECLARATION = re.compile(r"^[ \t]*+(?:[\w:<>,]++ ++){1,6}(\w++) ?(?:\[\w*+\])*+(?= *+=?\s*+\{)", re.MULTILINE)
_CAST = re.compile(r"\([@\w ]{1,60}+(?:\[\d++\])++\) (?=\{|\w+ = )")  # a debugger's `(float [3])`
_BRACES = re.compile(r"\{(?:[-+.,\w\s{}<>]|//.*+|/\*[^*]*+\*/)*+")
_COMMENT = re.compile(r"//.*|/\*[^*]*\*/")
_REPEATS = re.compile(r"([^\s,{}]++) <repeats (\d{1,18}) times>")
_ITEM = r"(?:np\.(b?float\d+|u?int\d+)|tensor)\(([^\s,()\[\]]++)((?:,[^()\[\]]*+)?)\)"
_ITEMS = re.compile(rf"(?<![\w\[(])[\[(][\[\s]{{0,80}}+{_ITEM}(?:[\]\s]*+,[\[\s]*+{_ITEM})*+,?\s*+(?:\]++|\))?")
_GROUPED = re.compile(r"(?<![\d.,])[1-9]\d{0,2}(?:[\xa0\u202f\u2009'\u2019]\d{3})+(?!\d)")
_DASH = re.compile(r"(?<!\w)[\u2010-\u2014](?=\.?\d)")  # a word processor's minus
_TIMES_TEN = re.compile(r"(?<=\d) ?[x×*·] ?10(?:\^|\*\*)([-+]?\d{1,3})\b")
_FACTOR = re.compile(r"(?<![\w.])(1\.?0*+[eE][-+]?\d++|0\.0*+1) ++\*(?:\s*+\[| *+[-+.\d]++ ++-?\d)")
_MOST_REPEATS = 1_000_000


def respell(text: str, dtype: str | None) -> str:
    """Every line keeps its number."""
    text = _PROMPT.sub("", _LINE_END.sub("\n", _INVISIBLE.sub("", text))).translate(_ASCII)
    if _TUPLE.fullmatch(text.strip()) and "," in text and ") (" not in text:
        return text.translate(str.maketrans("()", "[]"))
    if dtype and FORMATS[dtype].is_float and _is_bare_hex(text.split(), FORMATS[dtype].bits // 4):
        return re.sub(r"\S+", r"0x\g<0>", text)
    text = _GROUPED.sub(lambda found: re.sub(r"\D", "", found[0]), _DASH.sub("-", _CAST.sub("", text)))
    text = plain_layout(_TIMES_TEN.sub(r"e\1", text))
    if factor := _FACTOR.search(text):
        line = text.count("\n", 0, factor.start()) + 1
        raise Unreadable(f"line {line:,} has the common factor `{shortened(factor[1])}`. Print the values without it.")
    if "{" in text:
        if sum(int(count) for _, count in _REPEATS.findall(text) if "<repeats" in text) > _MOST_REPEATS:
            raise Unreadable(f"it repeats values more than {_MOST_REPEATS:,} times. Dump the memory to a file.")
        text = _BRACES.sub(_braces, _DECLARATION.sub(_declared, text))
    text = _JULIA_EXPONENT.sub(r"\1e", text)
    if "[" in text or "(" in text:
        text = _JULIA_TYPE.sub(lambda found: f"np.{found[1].lower()}({found[2]})", text)
        text = _ITEMS.sub(_scalars, _JULIA_ROWS.sub(_rows, text))
    return text


def _is_bare_hex(words: list[str], digits: int) -> bool:
    """As %08x prints a float32's bits."""
    pattern = re.compile(rf"[\da-fA-F]{{{digits}}}")
    return all(map(pattern.fullmatch, words)) and not all(map(NUMBER.fullmatch, words))


def _declared(found: re.Match[str]) -> str:
    """`float r[3]` is named `r`, and its 3 is no index."""
    is_c = re.search(r"\b(?:float|double|int|half|long|short|unsigned|auto|__\w+|\w+_t)\b", found[0][: -len(found[1])])
    return found[1] + " =" * (not found.string[found.end() :][:20].lstrip().startswith("=")) if is_c else found[0]


def _braces(found: re.Match[str]) -> str:
    """A C initialiser, or an array as gdb prints it."""
    end = found[0].rfind("}") + 1 or len(found[0])
    inner = _REPEATS.sub(lambda run: ", ".join([run[1]] * int(run[2])), _COMMENT.sub("", found[0][:end]))
    words = re.findall(r"[^\s,{}]+", inner := inner.replace("...", ", ..."))
    after_word = found.string[found.start() - 1 : found.start()].replace("]", "a").isalnum()
    is_dict = found.string.startswith(":", found.end()) and "}" not in found[0]
    if after_word or is_dict or not words or not NUMBER.fullmatch(words[0]):
        return found[0]
    return inner.translate(str.maketrans("{}", "[]")) + found[0][end:]


def _rows(found: re.Match[str]) -> str:
    """`[1 2; 3 4]`, as Julia and MATLAB write a matrix."""
    rows = [row.replace(",", " ").split() for row in found[1].split(";")]
    if not all(NUMBER.fullmatch(word) for row in rows for word in row):
        return found[0]
    listed = ", ".join(f"[{', '.join(row)}]" for row in rows)
    return f"[{listed}]" + "\n" * found[0].count("\n")


def _scalars(found: re.Match[str]) -> str:
    """A list of NumPy scalars, or of tensors with no axes, is one array."""
    if re.sub(_ITEM, "0", found[0])[-1] not in "])":  # other things follow in the list, or it is cut off
        return found[0]
    items = re.findall(_ITEM, found[0])
    kinds = {(dtype, *re.findall(r"dtype=[\w.]+", rest)) for dtype, _, rest in items}
    if len(kinds) > 1 and not all(dtype for dtype, _, _ in items):
        return found[0]
    listed = "[" + re.sub(_ITEM, r"\2", found[0])[1:-1] + "]"
    dtype, *stated = kinds.pop()
    return listed if kinds else f"np.{dtype}({listed})" if dtype else f"tensor({', '.join([listed, *stated])})"
