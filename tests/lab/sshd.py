"""A real sshd on loopback with throw-away keys, behind a relay that can count, stall and cut the link."""

import contextlib
import getpass
import os
import shlex
import shutil
import socket
import subprocess
import threading
from pathlib import Path

from processes import Daemon, free_port, listening


class Relay:
    """Carries TCP connections to a port on loopback."""

    def __init__(self, port: int) -> None:
        self.target = port
        self.bytes = 0
        self.is_open = True
        self.flowing = threading.Event()
        self.flowing.set()
        self.ends: list[socket.socket] = []
        self.server = socket.create_server(("127.0.0.1", 0), backlog=128)
        self.port: int = self.server.getsockname()[1]
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self) -> None:
        with contextlib.suppress(OSError):
            while client := self.server.accept()[0]:
                if not self.is_open:
                    client.close()
                    continue
                server = socket.create_connection(("127.0.0.1", self.target))
                self.ends += [client, server]
                for ends in [(client, server), (server, client)]:
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self.forward, args=ends, daemon=True).start()

    def forward(self, source: socket.socket, sink: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                self.flowing.wait()
                self.bytes += len(data)
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    def stall(self) -> None:
        """Stop passing data, without closing either connection."""
        self.flowing.clear()

    def cut(self) -> None:
        self.is_open = False
        while self.ends:
            with contextlib.suppress(OSError):
                self.ends.pop().shutdown(socket.SHUT_RDWR)
        self.flowing.set()

    def restore(self) -> None:
        self.is_open = True
        self.flowing.set()


class Sshd:
    """Every host name connects to this server.

    The host `read-only` uses a key with a forced command, and the host `stranger` has an unknown host key.
    Put `bin` first on the client's PATH: it holds an `ssh` that is the system's, with this server's config.
    """

    def __init__(self, directory: Path, binary: Path, env: dict[str, str] | None = None) -> None:
        self.directory = directory
        self.home = directory / "home"
        self.bin = directory / "bin"
        self.port = free_port()
        self.relay = Relay(self.port)
        self.daemon = Daemon(directory, "sshd")
        self.home.mkdir()
        self.bin.mkdir()
        self.write_server(binary, env or {})
        self.write_client()

    def key(self, name: str) -> str:
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.directory / name], check=True)
        return (self.directory / f"{name}.pub").read_text()

    def write_server(self, binary: Path, env: dict[str, str]) -> None:
        here = self.directory
        (here / "known_hosts").write_text(f"lab {self.key('host')}")
        forced = 'restrict,command="unstrand serve --read-only"'
        (here / "authorized_keys").write_text(f"{self.key('operator')}{forced} {self.key('reader')}")
        (here / "banner").write_text("Authorised use only.\n")
        (self.home / ".bashrc").write_text("printf 'Welcome back.\\nLoad: 0.1'; echo 'You have mail.' >&2\n")
        env = {"HOME": str(self.home), "PATH": f"{binary.parent}:/usr/bin:/bin", "LANG": "C.UTF-8"} | env
        settings = {
            "ListenAddress": f"127.0.0.1:{self.port}",
            "HostKey": here / "host",
            "AuthorizedKeysFile": here / "authorized_keys",
            "Banner": here / "banner",
            "PidFile": "none",
            "StrictModes": "no",
            "PasswordAuthentication": "no",
            "KbdInteractiveAuthentication": "no",
            "PermitUserRC": "no",
            "MaxStartups": 200,
            "SetEnv": " ".join(f'"{name}={value}"' for name, value in env.items()),
        }
        (here / "sshd_config").write_text("".join(f"{name} {value}\n" for name, value in settings.items()))

    def write_client(self) -> None:
        here = self.directory
        (here / "ssh_config").write_text(f"""
Host read-only
    IdentityFile {here}/reader
Host stranger
    HostKeyAlias stranger
Host direct
    Port {self.port}
Host behind-a-jump
    ProxyJump direct
Host * !read-only
    IdentityFile {here}/operator
Host *
    HostName 127.0.0.1
    Port {self.relay.port}
    User {getpass.getuser()}
    HostKeyAlias lab
    UserKnownHostsFile {here}/known_hosts
    IdentitiesOnly yes
    IdentityAgent none
    KexAlgorithms curve25519-sha256
""")
        ssh = shlex.join([shutil.which("ssh") or "ssh", "-F", str(here / "ssh_config")])
        (self.bin / "ssh").write_text(f'#!/bin/sh\nexec {ssh} "$@"\n')
        (self.bin / "ssh").chmod(0o755)

    def __enter__(self) -> "Sshd":
        if os.geteuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)  # sshd does not start without this empty directory.
        sshd = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin") or "sshd"
        self.daemon.spawn([sshd, "-D", "-e", "-f", self.directory / "sshd_config"], {})
        self.daemon.await_ready(lambda: listening(self.port))
        return self

    def __exit__(self, *_: object) -> None:
        self.relay.cut()
        self.relay.server.shutdown(socket.SHUT_RDWR)
        self.daemon.kill()
