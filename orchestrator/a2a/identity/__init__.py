"""Who is calling: from a bearer token to an owner."""

from orchestrator.a2a.identity.errors import IdentityError, IssuerDown, NotAdmitted, Unauthenticated
from orchestrator.a2a.identity.tokens import Identity

__all__ = ["Identity", "IdentityError", "IssuerDown", "NotAdmitted", "Unauthenticated"]
