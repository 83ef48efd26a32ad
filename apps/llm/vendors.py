"""What differs from one provider to the next."""

from dataclasses import dataclass
from urllib.parse import urlsplit


@dataclass(frozen=True)
class Vendor:
    title: str
    # Stated here so that no *_BASE_URL in the environment can send a call where the owner did not point it.
    address: str | None
    # The first that is set holds the key.
    key_variables: tuple[str, ...]
    output: str
    # What is added to an address that has no path.
    path: str = ""
    # It turns a schema into a grammar, so a small bound on a list keeps a weak model from going on for ever.
    keeps_bounds: bool = False


VENDORS = {
    "openai": Vendor("OpenAI, or a compatible server", "https://api.openai.com/v1", ("OPENAI_API_KEY",), "native"),
    "anthropic": Vendor("Anthropic", "https://api.anthropic.com", ("ANTHROPIC_API_KEY",), "tool"),
    "google": Vendor(
        "Google Gemini", "https://generativelanguage.googleapis.com", ("GOOGLE_API_KEY", "GEMINI_API_KEY"), "native"
    ),
    "openrouter": Vendor("OpenRouter", "https://openrouter.ai/api/v1", ("OPENROUTER_API_KEY",), "tool", "/api/v1"),
    "azure": Vendor("Azure OpenAI", None, ("AZURE_OPENAI_API_KEY",), "native", "/openai/v1"),
    "deepseek": Vendor("DeepSeek", "https://api.deepseek.com", ("DEEPSEEK_API_KEY",), "prompted"),
    "ollama": Vendor("Ollama", "http://127.0.0.1:11434/v1", (), "native", "/v1", keeps_bounds=True),
    "vllm": Vendor("vLLM", "http://127.0.0.1:8000/v1", (), "native", "/v1", keeps_bounds=True),
}
# The SDKs add these themselves, and people paste them from a provider's examples.
ADDED_BY_SDK = {"anthropic": ("/v1/messages", "/v1"), "google": ("/v1beta",)}


def address_of(provider: str, base_url: str | None) -> str:
    vendor = VENDORS[provider]
    address = base_url or vendor.address or ""
    for ending in ADDED_BY_SDK.get(provider, ("/chat/completions",)):
        address = address.removesuffix(ending)
    if provider == "azure":  # The portal shows a deployment's address, and the v1 API serves every deployment.
        return address.partition("/openai/")[0].removesuffix("/openai").removesuffix("/v1") + vendor.path
    return address if urlsplit(address).path else address + vendor.path


def is_own_address(provider: str, base_url: str | None) -> bool:
    if base_url is None:
        return True
    given, own = urlsplit(base_url), urlsplit(VENDORS[provider].address or "")
    if provider == "azure":
        return given.scheme == "https" and (given.hostname or "").endswith(
            (".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com")
        )
    return (given.scheme, given.netloc) == (own.scheme, own.netloc)
