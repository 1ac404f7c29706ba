"""List prices and context windows, from the data that ships inside genai-prices."""

from contextlib import suppress
from datetime import UTC, datetime

from genai_prices import Usage
from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import ModelInfo

from actors.model.protocol import TokenUsage
from orchestrator.models.endpoint import ModelEndpoint


def window(endpoint: ModelEndpoint, name: str) -> int | None:
    listing = _find(endpoint, name)
    return listing.context_window if listing else None


def cost(endpoint: ModelEndpoint, name: str, usage: TokenUsage) -> float | None:
    listing = _find(endpoint, name)
    prices = listing.get_prices(datetime.now(UTC)) if listing else None
    if prices is None or prices.input_mtok is None:
        return None
    tokens = Usage(
        input_tokens=usage.input,
        output_tokens=usage.output,
        cache_read_tokens=usage.cache_read,
        cache_write_tokens=usage.cache_write,
    )
    return float(prices.calc_price(tokens)["total_price"])


def _find(endpoint: ModelEndpoint, name: str) -> ModelInfo | None:
    """A name alone proves nothing, since a local server answers to any. Who serves it decides."""
    catalog = get_snapshot()
    with suppress(LookupError):
        try:
            seller = catalog.find_provider(None, None, endpoint.url)
        except LookupError:
            # A server that is handed the provider's own key is taken for a gateway to that provider.
            if not endpoint.has_provider_key:
                raise
            seller = catalog.find_provider(None, endpoint.provider.id, None)
        return catalog.find_provider_model(name, seller, None, None)[1]
    return None
