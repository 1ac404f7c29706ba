"""List prices and token limits, from the data that ships inside genai-prices."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache

from genai_prices import Usage
from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import ModelInfo

from actors.model.protocol import TokenUsage

# genai-prices lists no output limits. These are the makers' own, and the first match counts.
_MAX_OUTPUT = {
    r"gpt-5.*-chat|gpt-5\.3$": 16_384,
    r"gpt-[5-9]": 128_000,
    r"o[34]|o1(-pro)?$": 100_000,
    r"gpt-4\.1": 32_768,
    r"gpt-4o(-mini)?$": 16_384,
    r"gpt-4o-2024-05-13|gpt-4-turbo|gpt-3\.5|claude-3-(haiku|sonnet|opus)": 4_096,
    r"gemini-(2\.5|[3-9][.\d]*)-(pro|flash)(-lite)?(-preview)?$": 65_536,
    r"claude-(opus|sonnet)-4(-[01])?$": 32_000,
}


@dataclass(frozen=True)
class Listing:
    """What is known of one seller's model. Everything is None for a model that is not listed."""

    info: ModelInfo | None = None

    @property
    def window(self) -> int | None:
        return self.info.context_window if self.info else None

    @property
    def max_input(self) -> int | None:
        """From GPT-5 on, room for the longest output is taken out of the window, whatever the cap."""
        output = self.max_output()
        return self.window - output if self.window and output == 128_000 and self.window > output else None

    def max_output(self, in_profile: int | None = None) -> int | None:
        if self.info is None:
            return None
        name = self.info.id.rpartition("/")[2]
        return in_profile or next((n for pattern, n in _MAX_OUTPUT.items() if re.match(pattern, name)), None)

    def cost(self, usage: TokenUsage) -> float | None:
        prices = self.info.get_prices(datetime.now(UTC)) if self.info else None
        if prices is None or prices.input_mtok is None:
            return None
        tokens = Usage(
            input_tokens=usage.input,
            output_tokens=usage.output,
            cache_read_tokens=usage.cache_read,
            cache_write_tokens=usage.cache_write,
        )
        return float(prices.calc_price(tokens)["total_price"])


@lru_cache(maxsize=256)
def find(name: str, url: str | None, seller_id: str | None) -> Listing:
    """A name alone proves nothing, since a local server answers to any. Who serves it decides."""
    catalog = get_snapshot()
    with suppress(LookupError):
        try:
            seller = catalog.find_provider(None, None, url)
        except LookupError:
            seller = catalog.find_provider(None, seller_id, None)
        return Listing(catalog.find_provider_model(name, seller, None, None)[1])
    return Listing()
