"""The Agent Card, made from the entry points."""

from collections.abc import Mapping
from typing import Any

from a2a.types import AgentCard
from google.protobuf.json_format import ParseDict

from actors.definitions.skill import Skill
from orchestrator.a2a.parts import fits_data_part
from orchestrator.a2a.server.file_parameters import file_parameters, has_files
from orchestrator.config.settings import ServeSettings

PROTOCOL_VERSION = "1.0"
SCHEMAS = "urn:skill-orchestrator:inputs"
_MODES = ["text/plain", "application/json"]


def agent_card(
    skills: Mapping[str, Skill[..., Any]], settings: ServeSettings, discovery_url: str | None
) -> AgentCard:
    """Without its interfaces, which `located` adds."""
    schemes: dict[str, Any] = {"bearer": {"httpAuthSecurityScheme": {"scheme": "Bearer"}}}
    if discovery_url:
        schemes["openid"] = {"openIdConnectSecurityScheme": {"openIdConnectUrl": discovery_url}}
    schemas = {name: skill.signature.schema for name, skill in skills.items()}
    inputs = {
        "uri": SCHEMAS,
        "description": 'A data part {"skill": ID, "input": {...}} runs a skill. Schemas of the inputs:',
        "params": {name: schema for name, schema in schemas.items() if fits_data_part(schema)},
    }
    card = {
        "name": settings.name,
        "description": settings.description,
        "version": settings.version,
        "capabilities": {"streaming": True, "pushNotifications": True, "extensions": [inputs]},
        "securitySchemes": schemes,
        "securityRequirements": [{"schemes": {name: {}}} for name in schemes],
        "defaultInputModes": _MODES,
        "defaultOutputModes": _MODES,
        "skills": [
            {"id": name, "name": name, "description": skill.description or name, "tags": [name]}
            | ({"inputModes": [*_MODES, "*/*"]} if file_parameters(skill) else {})
            | ({"outputModes": [*_MODES, "*/*"]} if has_files(skill.signature.hints.get("return")) else {})
            for name, skill in skills.items()
        ],
    }
    return ParseDict(card, AgentCard())


def located(card: AgentCard, url: str) -> AgentCard:
    here = AgentCard()
    here.CopyFrom(card)
    for binding, place in ("JSONRPC", f"{url.rstrip('/')}/"), ("HTTP+JSON", url.rstrip("/")):
        here.supported_interfaces.add(url=place, protocol_binding=binding, protocol_version=PROTOCOL_VERSION)
    return here
