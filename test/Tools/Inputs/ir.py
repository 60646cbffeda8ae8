"""Writes IR that is long or deep: `ir.py FORM COUNT`."""

import sys

form, count = sys.argv[1], int(sys.argv[2])
ATTRIBUTES = {
    "brackets": "[" * count + "]" * count,
    "strings": '["]", ' * count + "0" + "]" * count,
    "comments": "[ // ]\n" * count + "]" * count,
    "arrows": "tuple<() -> " * count + "i8" + ">" * count,
    "signs": "affine_map<(d) -> (" + "- " * count + "d)>",
    "products": "affine_map<(d) -> (d" + " * 1" * count + ")>",
    "aliases": f"#a{count}",
}
if form == "products-in-a-row":
    MATRIX = "tensor<?x128xbf16>"
    print(f"func.func @many(%0: {MATRIX}, %w: tensor<128x128xbf16>) -> {MATRIX} {{")
    for step in range(count):
        print(
            f"%{step + 1} = qgemm.matmul %{step}, %w : {MATRIX}, tensor<128x128xbf16> -> {MATRIX}"
        )
    print(f"return %{count} : {MATRIX}\n}}")
elif form in ("ops-in-a-row", "addends"):
    MATRIX = "tensor<?x64xf32>"
    addends = [f"%x{step if form == 'addends' else 0}" for step in range(count)]
    arguments = ", ".join(f"{name}: {MATRIX}" for name in dict.fromkeys(["%0", *addends]))
    print(f"func.func @sum({arguments}) -> {MATRIX} {{")
    for step, addend in enumerate(addends):
        print(f"%{step + 1} = arith.addf %{step}, {addend} : {MATRIX}")
    print(f"return %{count} : {MATRIX}\n}}")
else:
    if form == "aliases":
        print("#a0 = []", *(f"#a{level + 1} = [#a{level}]" for level in range(count)), sep="\n")
    print(f"module attributes {{test.deep = {ATTRIBUTES[form]}}} {{}}")
