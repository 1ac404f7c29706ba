"""The names of files and folders that hold credentials or configuration, which no file tool reaches."""

import fnmatch
import os
import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

_NAMES = """
    .git .orchestrator orchestrator.toml .mcp.json* mcp.json* .claude.json*
    *.env .env.* .env-* .env_* .env~* .envrc* .dev.vars .flaskenv
    .ssh .gnupg .aws .azure .kube .oci .password-store .gsutil .boto .s3cfg .databrickscfg kubeconfig
    id_rsa* id_dsa* id_ecdsa* id_ed25519* *.pem *.key *.ppk *.p8 *.p12 *.pfx *.jks *.keystore *.kdbx
    .npmrc .yarnrc.yml .pypirc .netrc _netrc .git-credentials .pgpass .my.cnf .mylogin.cnf .htpasswd
    .dockercfg .vault-token .terraformrc *.tfstate *.tfstate.* credentials.tfrc.json
    terraform.tfvars terraform.tfvars.json *.auto.tfvars *.auto.tfvars.json auth.json
    credentials.json .credentials.json application_default_credentials.json client_secret*.json
    service[-_]account*.json token.json secrets.toml secrets.json secrets.yaml secrets.yml .secrets
    .bash_history .zsh_history .python_history .psql_history .mysql_history
"""
_NAME = re.compile("|".join(map(fnmatch.translate, _NAMES.split())))
# Names that are harmless in any other folder.
_WITHIN = {
    ".claude": {"settings.json", "settings.local.json"},
    ".gemini": {"oauth_creds.json"},
    ".docker": {"config.json"},
    ".cargo": {"credentials.toml"},
    ".m2": {"settings.xml"},
    ".config": {"gcloud", "gh", "rclone", "sops"},
    "huggingface": {"token", "stored_tokens"},
}


def folded(name: str) -> str:
    """Some file systems ignore letter case, and trailing dots and spaces."""
    return name.casefold().rstrip(". ")


def is_secret(folder: str, name: str) -> bool:
    """Whether an entry of this name, in a folder of that name, is out of reach."""
    name = folded(name)
    return _NAME.match(name) is not None or name in _WITHIN.get(folded(folder), ())


def has_secret(parts: Sequence[str]) -> bool:
    """Whether a path leads to or through a secret. Its first part only says where it starts."""
    return any(is_secret(*pair) for pair in pairwise(parts))


def is_secret_entry(path: Path) -> bool:
    """As `is_secret`, and a file named `credentials` too. A folder of that name is often source code."""
    if folded(path.name) == "credentials" and not os.path.isdir(path):
        return True
    return is_secret(path.parent.name, path.name)
