"""A throw-away certificate authority, made with openssl."""

import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .processes import tool


@dataclass(frozen=True)
class KeyPair:
    certificate: Path
    key: Path


class Authority:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self._count = 0
        self.root = self._make("/CN=test authority", [])

    def server(self, *names: str) -> KeyPair:
        """Valid for 127.0.0.1 and the host names."""
        alternatives = ",".join(["IP:127.0.0.1", *(f"DNS:{name}" for name in names)])
        return self._issue("/CN=server", ["extendedKeyUsage=serverAuth", f"subjectAltName={alternatives}"])

    def client(self, user: str, groups: Sequence[str] = ()) -> KeyPair:
        subject = "".join(f"/O={group}" for group in groups) + f"/CN={user}"
        return self._issue(subject, ["extendedKeyUsage=clientAuth"])

    def _issue(self, subject: str, extensions: list[str]) -> KeyPair:
        arguments = ["-CA", str(self.root.certificate), "-CAkey", str(self.root.key)]
        for extension in ["basicConstraints=critical,CA:FALSE", *extensions]:
            arguments += ["-addext", extension]
        return self._make(subject, arguments)

    def _make(self, subject: str, arguments: list[str]) -> KeyPair:
        self._count += 1
        pair = KeyPair(self._folder / f"{self._count}.crt", self._folder / f"{self._count}.key")
        request = "req -x509 -nodes -days 365 -newkey ec -pkeyopt ec_paramgen_curve:P-256".split()
        files = ["-out", str(pair.certificate), "-keyout", str(pair.key)]
        command = [tool("openssl"), *request, "-subj", subject, *files, *arguments]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"openssl could not make a certificate for {subject}: {done.stderr}")
        return pair
