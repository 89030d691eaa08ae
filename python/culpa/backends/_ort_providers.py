"""ONNX Runtime's execution providers, and the options that they take."""

from typing import Any

CPU = "CPUExecutionProvider"
SUFFIX = "executionprovider"
# Each provider with its options, in the order in which they are offered the nodes.
Providers = dict[str, dict[str, str]]


def short_name(provider: str) -> str:
    return provider.strip().lower().removesuffix(SUFFIX)


def parse_pairs(option: str, text: str) -> dict[str, str]:
    pairs = [each.partition("=") for each in text.split(";") if each.strip()]
    if not all(key.strip() and sign for key, sign, _ in pairs):
        raise ValueError(f"{option} is {text!r}; expected NAME=VALUE; NAME=VALUE...")
    return {key.strip(): value.strip() for key, _, value in pairs}


def parse_providers(names: str, options: str, available: list[str]) -> Providers:
    """An option is for the first provider, unless it starts with another's name and a dot."""
    full_names = {short_name(each): each for each in available}
    providers: Providers = {}
    for name in names.split(","):
        if short_name(name) not in full_names:
            raise ValueError(f"it has no provider {name}; expected one of {available}")
        providers[full_names[short_name(name)]] = {}
    first = next(iter(providers))
    for key, value in parse_pairs("provider_options", options).items():
        prefix, _, rest = key.partition(".")
        named = full_names.get(short_name(prefix), "")
        provider, own_key = (named, rest) if rest and named in providers else (first, key)
        providers[provider][own_key] = value
    return providers


def format_used_by(provider: str, options: dict[str, str]) -> str:
    """The format that it computes float32 in. Empty if that is float32."""

    def is_on(key: str, default: str = "0") -> bool:
        return options.get(key, default).lower() in ("1", "true")

    name = short_name(provider)
    if is_on("trt_bf16_enable"):
        return "bfloat16"
    is_htp = "htp" in (options.get("backend_type") or options.get("backend_path", "htp")).lower()
    if is_on("trt_fp16_enable") or (
        name == "qnn" and is_htp and is_on("enable_htp_fp16_precision", "1")
    ):
        return "float16"
    return "tf32" if "tensorrt" in name or (name == "cuda" and is_on("use_tf32", "1")) else ""


def declared_precision(providers: Providers) -> str | None:
    used = {format_used_by(*each) for each in providers.items()}
    return next((each for each in ("bfloat16", "float16", "tf32") if each in used), None)


def providers_with_nodes(session: Any) -> list[str]:
    """Before version 1.24, a session tells only which providers it has loaded."""
    if not hasattr(session, "get_provider_graph_assignment_info"):
        return list(session.get_providers())
    used = {each.ep_name for each in session.get_provider_graph_assignment_info()}
    return [each for each in session.get_providers() if each in used]
