"""What each column is called in words, from the sites' files and the codebooks."""

from collections import Counter

from msgspec.structs import asdict, replace

from fedextend.federation.schema.matching import Matched, Sites
from fedextend.protocol.codebook import Caption, CodebookSource, load_codebook
from fedextend.protocol.spelling import name_key


def agree_captions(matched: Matched, sites: Sites, codebook: CodebookSource) -> dict[str, Caption]:
    """What the analyst's codebook says, and for the rest, what most sites do."""
    analysts = {name_key(name): entry.caption() for name, entry in load_codebook(codebook).items()}
    if not analysts and not any(site.captions for site in sites.values()):
        return {}
    captions = {}
    for name, profiles in matched.items():
        given = [sites[site].captions.get(profiles[site].name) for site in sorted(profiles)]
        labels = Counter(caption.label for caption in given if caption)
        usual = max(filter(None, given), key=lambda each: labels[each.label], default=Caption())
        stated = asdict(analysts.get(name_key(name), Caption()))
        captions[name] = replace(usual, **{field: said for field, said in stated.items() if said})
    return {name: caption for name, caption in captions.items() if caption != Caption()}
