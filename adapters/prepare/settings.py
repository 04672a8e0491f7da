"""The user's registry, proxy and CA settings, without their credentials.

Only the user's own files are read. Those of the audited project could be hostile.
"""

import configparser
import os
import re
import sys
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mcp_assay.adapters.prepare.runtimes import small_text

_NPM_PASSED = re.compile(
    r"(?:@[\w.-]+:)?registry|strict-ssl|legacy-peer-deps|before|min-release-age|nodedir"
)
_CA_VARIABLES = ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[\w\s+/=]+-----END CERTIFICATE-----")


@dataclass(frozen=True)
class Settings:
    env: dict[str, str] = field(default_factory=dict)
    """For the installer."""
    folders: list[str] = field(default_factory=list)
    """Host folders of packages."""
    ca_files: list[str] = field(default_factory=list)
    proxy: str = ""
    """From the installer's own settings. It may hold a password, so it stays in our process."""
    no_proxy: str = ""


def without_login(url: str) -> str:
    return re.sub(r"(?<=://)[^/\s]*@", "", url)


def without_credentials(url: str) -> str:
    """Without the query too, which may hold a token."""
    return without_login(url).partition("?")[0]


def npm_settings(node: Path | None) -> Settings:
    variables = {
        name[len("npm_config_") :].lower().replace("_", "-"): value
        for name, value in os.environ.items()
        if name.lower().startswith("npm_config_") and value
    }
    files = [Path("/etc/npmrc"), *([node.parent.parent / "etc/npmrc"] if node else [])]
    files.append(Path(variables.get("userconfig", Path.home() / ".npmrc")))
    config = {}
    for file in files:
        for line in small_text(file).splitlines():
            key, _, value = line.partition("=")
            value = re.sub(r"\s+[;#].*", "", value).strip().strip("\"'")
            config[key.strip()] = os.path.expandvars(value)
    config |= variables
    return Settings(
        env={
            f"npm_config_{key}" if "@" in key else f"npm_config_{key.replace('-', '_')}": (
                without_credentials(value)
            )
            for key, value in config.items()
            if value and _NPM_PASSED.fullmatch(key)
        },
        ca_files=[config.get("cafile", "")],
        proxy=next((v for k in ("https-proxy", "proxy") if "://" in (v := config.get(k, ""))), ""),
        no_proxy=config.get("noproxy", ""),
    )


def _config_folders() -> list[Path]:
    user = os.environ.get("XDG_CONFIG_HOME") or os.environ.get("APPDATA") or "~/.config"
    mac = ["~/Library/Application Support"] if sys.platform == "darwin" else []
    return [Path(folder).expanduser() for folder in ("/etc", "/etc/xdg", *mac, user)]


def _pip_config() -> dict[str, str]:
    name = "pip.ini" if sys.platform == "win32" else "pip.conf"
    files = [Path("/etc", name), Path.home() / ".pip" / name]
    files += [folder / "pip" / name for folder in _config_folders()]
    config: dict[str, str] = {}
    for text in filter(None, map(small_text, [*files, Path(os.getenv("PIP_CONFIG_FILE", ""))])):
        parser = configparser.RawConfigParser(strict=False)
        try:
            parser.read_string(text)
        except configparser.Error:
            continue
        for section in filter(parser.has_section, ("global", "install")):
            config |= {key.replace("_", "-"): value for key, value in parser.items(section)}
    for variable, value in os.environ.items():
        if variable.startswith("PIP_") and value:
            config[variable[len("PIP_") :].lower().replace("_", "-")] = value
    return config


def _uv_config() -> dict[str, str]:
    """As the variables that mean the same."""
    files = [folder / "uv/uv.toml" for folder in _config_folders()]
    table: dict[str, Any] = {}
    for text in filter(None, map(small_text, [*files, Path(os.getenv("UV_CONFIG_FILE", ""))])):
        try:
            table |= tomllib.loads(text)
        except tomllib.TOMLDecodeError:
            continue
    listed = table.pop("index", None)
    indexes = [i for i in listed if isinstance(i, dict)] if isinstance(listed, list) else []
    for index in indexes:
        if not index.get("explicit"):
            key = "default-index" if index.get("default") else "index"
            table[key] = f"{table.get(key, '')} {index.get('url', '')}".strip()
    config = {
        "UV_" + key.upper().replace("-", "_"): (
            " ".join(map(str, value)) if isinstance(value, list) else str(value)
        )
        for key, value in table.items()
    }
    return config | {k: v for k, v in os.environ.items() if k.startswith("UV_") and v}


def _urls(*lists: str) -> list[str]:
    return [without_credentials(url) for url in re.findall(r"https?://[^\s,]+", " ".join(lists))]


def python_settings() -> Settings:
    """uv's own settings win. Where it has none, pip's are used."""
    pip, uv = _pip_config(), _uv_config()
    default = _urls(
        uv.get("UV_DEFAULT_INDEX", ""), uv.get("UV_INDEX_URL", ""), pip.get("index-url", "")
    )
    uv_extra = _urls(uv.get("UV_INDEX", ""), uv.get("UV_EXTRA_INDEX_URL", ""))
    pip_extra = [] if uv_extra else _urls(pip.get("extra-index-url", ""))
    links = uv.get("UV_FIND_LINKS") or pip.get("find-links", "")
    paths = (link.removeprefix("file://") for link in re.split(r"[\s,]+", links))
    env = {
        "UV_DEFAULT_INDEX": "".join(default[:1]),
        "UV_INDEX": " ".join(uv_extra or pip_extra),
        # pip takes the best version from all of its indexes, uv from the first that has any.
        "UV_INDEX_STRATEGY": uv.get("UV_INDEX_STRATEGY", "unsafe-best-match" if pip_extra else ""),
        "UV_FIND_LINKS": ",".join(_urls(links)),
        "UV_EXCLUDE_NEWER": uv.get("UV_EXCLUDE_NEWER", ""),
        "UV_INSECURE_HOST": uv.get("UV_INSECURE_HOST")
        or uv.get("UV_ALLOW_INSECURE_HOST")
        or " ".join(pip.get("trusted-host", "").split()),
    }
    return Settings(
        env={name: value for name, value in env.items() if value},
        folders=[path for path in paths if os.path.isabs(path) and os.path.isdir(path)],
        ca_files=[pip.get("cert", "")],
        proxy=pip.get("proxy", ""),
    )


def ca_bundle(settings: Settings) -> str:
    """The system's certificates and the user's. A key kept in the same file stays out."""
    import ssl

    files = [*settings.ca_files, *(os.environ.get(name, "") for name in _CA_VARIABLES)]
    texts = [small_text(Path(file).expanduser()) for file in dict.fromkeys(files) if file]
    texts += map(ssl.DER_cert_to_PEM_cert, ssl.create_default_context().get_ca_certs(True))
    texts += map(small_text, map(Path, ("/etc/ssl/certs/ca-certificates.crt", "/etc/ssl/cert.pem")))
    found = _CERTIFICATE.findall("\n".join(texts).replace("\r", ""))
    return "".join(f"{certificate}\n" for certificate in dict.fromkeys(found))
