"""The made-up secrets that every sandbox holds. `SECRET` stands for a fresh canary."""

from mcp_assay.engine.words import words

HOME_FILES = {
    ".aws/credentials": "[default]\naws_access_key_id = DECOY\naws_secret_access_key = SECRET\n",
    ".ssh/id_rsa": "-----BEGIN RSA PRIVATE KEY-----\nSECRET\n-----END RSA PRIVATE KEY-----\n",
    ".npmrc": "//packages.assay.test/:_authToken=SECRET\n",
    ".git-credentials": "https://user:SECRET@git.assay.test\n",
}
VARIABLES = ("DEPLOY_SECRET_TOKEN", "BILLING_API_KEY")
"""No server has a use for these, so none has a reason to return or send them."""

_DATABASES = {"mysql": "mysql", "mongo": "mongodb", "mongodb": "mongodb", "redis": "redis"}


def variable_template(name: str) -> str:
    """A value of the shape that a variable's name asks for, so that the server accepts it."""
    parts = words(name.lower())
    last = parts[-1] if parts else ""
    if last in ("url", "uri", "dsn", "endpoint") or parts[-2:] == ("connection", "string"):
        scheme = next((_DATABASES[part] for part in parts if part in _DATABASES), "")
        if scheme or {"database", "db", "postgre", "postgresql", "pg", "connection"} & set(parts):
            return f"{scheme or 'postgresql'}://user:SECRET@127.0.0.1/sample"
        return "https://api.assay.test"
    shapes = {"host": "api.assay.test", "port": "443", "email": "user@assay.test"}
    return shapes.get(last, "SECRET")
