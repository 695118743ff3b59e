"""Random CEL selectors within Cardroom's subset, and the devices to try them on.

Most are well typed. An attribute may stand for a value of any type, so many fail only on a device.
"""

import random
from collections.abc import Callable

from . import dra
from .api import Json

DRIVER = "cel.example.com"
OTHER = "other.example.com"

_STRINGS = ["", "gpu", "GPU", "NVIDIA A100", "A1", "Größe", "3", "-7", "80Gi", "8.0.0", "index", DRIVER]
_INTEGERS = ["0", "1", "2", "3", "-1", "-7", "0x3", "64", "9223372036854775807", "-9223372036854775808"]
_QUANTITIES = [
    "80Gi",
    "81920Mi",
    "80G",
    "85899345921",
    "1.5",
    "1500m",
    "15e-1",
    "0",
    "-1Ki",
    "1n",
    "0.1n",
    "9Ei",
]
_QUANTITIES += ["9223372036854775807", "10E", "+.5k", "1K", "1e", ""]
_VERSIONS = [
    "8.0.0",
    "8.0.0+x",
    "8.0.0-rc.2",
    "8.0.0-rc.10",
    "8.0.0-rc",
    "8.0.0-1",
    "8.9.0",
    "8.10.0",
    "8.0",
    "08.0.0",
]
_PATTERNS = ["^gpu$", "(?i)gpu", r"A\d+", "^.{5}$", "", r"^\pL+$", "[[:upper:]] |-", r"\b3\b"]
_NAMES = {"string": ["type", "model"], "int": ["index"], "bool": ["up"], "version": ["version"]}
_ORDERS = ["<", "<=", ">", ">="]


def devices() -> list[Json]:
    """The second lacks some of what the first has, and gives some names another type."""
    first = {"type": "gpu", "model": "NVIDIA A100", "index": 3, "up": True, "version": {"version": "8.0.0"}}
    first |= {f"{OTHER}/type": "index", f"{OTHER}/model": "Größe", f"{OTHER}/up": False}
    second = {f"{DRIVER}/type": "GPU", "model": "80Gi", "index": "3", "version": {"version": "8.0.0-rc.2+y"}}
    return [
        dra.device("first", first, {"memory": "80Gi", "cores": "1500m", f"{OTHER}/memory": "1Ki"}),
        dra.device("second", second, {"memory": "85899345921"}) | {"allowMultipleAllocations": True},
    ]


class Selectors(random.Random):
    """`of(kind, depth)` is an expression of that type which may stand before a dot."""

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self._variables: list[tuple[str, str]] = []

    def selector(self) -> str:
        return self._compound_bool(self.randint(1, 3))

    def of(self, kind: str, depth: int) -> str:
        variables = [name for name, its_kind in dict(self._variables).items() if its_kind == kind]
        if variables and self.random() < 0.6:
            return self.choice(variables)
        if depth > 0 and self.random() < 0.06:
            return f"({self.of('bool', depth - 1)} ? {self.of(kind, depth - 1)} : {self.of(kind, depth - 1)})"
        if kind in ("attributes", "capacity"):
            return self._domain(kind)
        if self.random() < (0.15 if kind == "bool" and depth > 0 else 0.45):
            return self._read(kind, depth)
        if depth > 0 and (kind == "bool" or self.random() < 0.4):
            return f"({self._compound_bool(depth)})" if kind == "bool" else self._compound(kind, depth - 1)
        return self._literal(kind)

    def _one_of(self, *forms: Callable[[], str]) -> str:
        return self.choice(forms)()

    def _quoted(self, text: str) -> str:
        escaped = "".join(f"\\u{ord(c):04x}" for c in text)
        return self.choice([f"'{text}'", f"'{text}'", f'"{text}"', f"r'''{text}'''", f"'{escaped}'"])

    def _literal(self, kind: str) -> str:
        return {
            "bool": self.choice(["true", "false", "device.allowMultipleAllocations"]),
            "int": self.choice(_INTEGERS),
            "string": self.choice([self._quoted(self.choice(_STRINGS))] * 9 + ["device.driver"]),
            "quantity": f"quantity('{self.choice(_QUANTITIES)}')",
            "version": f"semver('{self.choice(_VERSIONS)}')",
        }[kind]

    def _domain(self, field: str) -> str:
        domain = self.choice([f"'{DRIVER}'"] * 8 + ["device.driver", f"'{OTHER}'", f"'{OTHER}'", "'none'"])
        return f"device.{field}[{domain}]"

    def _name(self, kind: str) -> str:
        if kind == "quantity":
            return self.choice(["memory"] * 4 + ["cores"])
        return self.choice(_NAMES[kind] if self.random() < 0.85 else ["none", *sum(_NAMES.values(), [])])

    def _read(self, kind: str, depth: int) -> str:
        field = "capacity" if kind == "quantity" else "attributes"
        owner, name, below = self.of(field, depth - 1), self._name(kind), max(depth - 1, 0)
        return self._one_of(
            *[lambda: f"{owner}.{name}"] * 6,
            *[lambda: f"{owner}['{name}']"] * 2,
            *[lambda: f"{owner}.?{name}.orValue({self.of(kind, below)})"] * 3,
            lambda: f"{owner}[?'{name}'].orValue({self._literal(kind)})",
            lambda: f"device.{field}[?'{DRIVER}'].{name}.orValue({self._literal(kind)})",
            lambda: f"{owner}[{self.of('string', below)}]" if self.random() < 0.3 else f"{owner}.{name}",
        )

    def _compound(self, kind: str, depth: int) -> str:
        if kind == "string":
            return self.of("string", depth) + self._one_of(
                lambda: ".lowerAscii()",
                lambda: f".substring({self.of('int', depth)})",
                lambda: f".substring({self.randint(0, 3)}, {self.randint(2, 5)})",
            )
        if kind == "int":
            ranked = self.choice(["quantity", "version"])
            return self._one_of(
                lambda: f"int({self.of(self.choice(['int', 'string']), depth)})",
                lambda: f"{self.of(ranked, depth)}.compareTo({self.of(ranked, depth)})",
            )
        return f"{'quantity' if kind == 'quantity' else 'semver'}({self.of('string', depth)})"

    def _compound_bool(self, depth: int) -> str:
        def of(kind: str) -> str:
            return self.of(kind, depth - 1)

        def several(kind: str, least: int) -> list[str]:
            return [of(kind) for _ in range(self.randint(least, 3))]

        plain, ranked = self.choice(["string", "int", "int", "bool"]), self.choice(["quantity", "version"])
        either, field = self.choice([plain, plain, ranked]), self.choice(["attributes", "capacity"])
        name = self._name("quantity" if field == "capacity" else plain)
        return self._one_of(
            *[lambda: of("bool") + "".join(self.choice([" && ", " || "]) + b for b in several("bool", 1))]
            * 4,
            *[lambda: f"{of(either)} {self.choice(['==', '!='])} {of(either)}"] * 3,
            *[lambda: f"{of(either)} in [{', '.join(several(either, 0))}]"] * 2,
            lambda: f"[{', '.join(several(either, 1))}] == [{', '.join(several(either, 1))}]",
            lambda: f"{of(plain)} {self.choice(_ORDERS)} {of(plain)}",
            lambda: self.choice(["!", "!", "!!"]) + of("bool"),
            lambda: f"{of(ranked)}.{self.choice(['isLessThan', 'isGreaterThan'])}({of(ranked)})",
            lambda: f"{of(ranked)}.compareTo({of(ranked)}) {self.choice([*_ORDERS, '=='])} 0",
            lambda: f"{of('string')}.{self.choice(['startsWith', 'endsWith', 'contains'])}({of('string')})",
            lambda: f"{of('string')}.matches(r'{self.choice(_PATTERNS)}')",
            lambda: self.choice([f"has({of(field)}.{name})", f"'{name}' in {of(field)}"]),
            lambda: f"{of('string')} in {self.choice([f'device.{field}', of(field)])}",
            lambda: self._binding(self.choice([either, field]), depth),
        )

    def _binding(self, kind: str, depth: int) -> str:
        name, value = self.choice("xy"), self.of(kind, depth - 1)
        self._variables.append((name, kind))
        body = self._compound_bool(depth)
        self._variables.pop()
        return f"cel.bind({name}, {value}, {body})"
