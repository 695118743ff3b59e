"""A throw-away certificate authority, made with openssl."""

import shutil
import ssl
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .processes import tool


@dataclass(frozen=True)
class KeyPair:
    certificate: Path
    key: Path


class Secret:
    """A folder laid out and updated as the kubelet mounts a Secret: each file is a link through `..data`."""

    def __init__(self, folder: Path, pair: KeyPair, *authorities: "Authority") -> None:
        folder.mkdir(parents=True)
        self._folder = folder
        self._count = 0
        self.certificate, self.key, self.ca = (folder / name for name in ("tls.crt", "tls.key", "ca.crt"))
        self.swap(pair, *authorities)
        for path in (self.certificate, self.key, self.ca):
            path.symlink_to(Path("..data") / path.name)

    def swap(self, pair: KeyPair, *authorities: "Authority") -> None:
        self._count += 1
        version = self._folder / f"..{self._count}"
        version.mkdir()
        shutil.copy(pair.certificate, version / self.certificate.name)
        shutil.copy(pair.key, version / self.key.name)
        (version / self.ca.name).write_text("".join(a.root.certificate.read_text() for a in authorities))
        (self._folder / "..new").symlink_to(version.name)
        (self._folder / "..new").replace(self._folder / "..data")

    def serving_flags(self, mutual: bool = True) -> list[str]:
        flags = [f"--tls-cert={self.certificate}", f"--tls-key={self.key}"]
        return flags + [f"--tls-client-ca={self.ca}"] * mutual

    def calling_flags(self) -> list[str]:
        return [f"--server-ca={self.ca}", f"--client-cert={self.certificate}", f"--client-key={self.key}"]


class Authority:
    def __init__(self, folder: Path, name: str = "test authority") -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self._count = 0
        self.root = self._make(f"/CN={name}", [])

    def server(self, *names: str) -> KeyPair:
        """Valid for 127.0.0.1 and the host names."""
        alternatives = ",".join(["IP:127.0.0.1", *(f"DNS:{name}" for name in names)])
        return self._issue("/CN=server", ["extendedKeyUsage=serverAuth", f"subjectAltName={alternatives}"])

    def client(self, user: str, groups: Sequence[str] = ()) -> KeyPair:
        subject = "".join(f"/O={group}" for group in groups) + f"/CN={user}"
        return self._issue(subject, ["extendedKeyUsage=clientAuth"])

    def context(self, pair: KeyPair | None = None) -> ssl.SSLContext:
        """For a client that trusts this authority alone, and shows `pair`."""
        context = ssl.create_default_context(cafile=self.root.certificate)
        if pair:
            context.load_cert_chain(pair.certificate, pair.key)
        return context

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
