"""The ServerApp and ClientApp that run a study under Flower."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from flwr.app import Message
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp

from fedextend.errors import FedExtendError, OptionError
from fedextend.flags import key_of, values_in_config
from fedextend.opening.site_options import SiteOptions
from fedextend.protocol import codec
from fedextend.protocol.messages import Failure
from fedextend.secure.study import read_keys, read_study
from fedextend.transports.flower import FlowerTransport, content_of, payload_of

logger = logging.getLogger("fedextend.site")

client_app = ClientApp()
server_app = ServerApp()


@client_app.query()
def answer(message: Any, context: Any) -> Any:
    asker = f"flower run {context.run_id}"
    reply = reply_of_node(payload_of(message), context.node_config, f"node{context.node_id}", asker)
    return Message(content_of(reply), reply_to=message)


def _options_of_node(config: Mapping[str, Any]) -> SiteOptions:
    """Other apps on the node may have keys of their own."""
    given = {key_of(key): value for key, value in config.items()}
    node = SiteOptions(**values_in_config(SiteOptions, given))
    if not config.get("data") or bool(node.key) != bool(node.study):
        raise OptionError("The node config needs data, and either both key and study or neither.")
    return node


def reply_of_node(request: bytes, config: Mapping[str, Any], unnamed: str, asker: str) -> bytes:
    """Never raises: Flower would send the text of an exception to the coordinator."""
    name = str(config.get("name", unnamed))
    text = "it cannot open its data, key, policy or audit log. Check its node config and its log."
    try:
        node, keyring, plan = _options_of_node(config), None, None
        if node.key and node.study:
            study = read_study(node.study)
            keyring, plan = study.keyring(read_keys(node.key)), study.plan
            name = keyring.name
        if not request:
            return name.encode()
        # Imported here: Flower starts a new process for every message, the greeting included.
        from fedextend.opening.served_site import NO_RULES, open_with_options

        if plan is None and not (node.policy or node.codebook):
            # These words hold no path, so the coordinator may have them too.
            text = NO_RULES
        site = open_with_options(name, str(config["data"]), node, plan, keyring, logger.warning)
        for misfits in site.misfits:
            logger.warning("%s", misfits)
        return site.handle(request, asker)
    except Exception as error:
        logger.error(
            "Cannot open the site: %s",
            error if isinstance(error, FedExtendError) else type(error).__name__,
        )
        return codec.frame(Failure("site", text)) if request else name.encode()


@server_app.main()
def coordinate(grid: Any, context: Any) -> None:
    # Imported here, so that a SuperNode does not load the estimators for every message.
    from fedextend import options, outputs, storage
    from fedextend.adapters.flower_config import preparation_of, settings_of
    from fedextend.adapters.flower_effect import asks_for_effect, write_effect
    from fedextend.discovery.discover import fit_with
    from fedextend.federation.setup import open_federation
    from fedextend.reporting.folder import save_folder
    from fedextend.summary.private.storing import save_summary

    config = context.run_config
    settings, preparation = settings_of(config), preparation_of(config)
    for_effect, out = asks_for_effect(config), config["out"]
    outputs.check_folder(out, outputs.EFFECT_FILES if for_effect else outputs.RESULT_FILES)
    storage.make_folder(out)
    n_sites = options.whole_number("sites", config["sites"], 1)
    transport = FlowerTransport(grid, n_sites, config["timeout"])
    transport.sites = tuple(options.all_but(dict.fromkeys(transport.sites), preparation.without))
    with open_federation(transport, config["aggregation"], preparation) as federation:
        if federation.policies.are_private:
            outputs.check_folder(out, ["summary.json"])
        if for_effect:
            print(write_effect(federation, config))
        else:
            model = fit_with(settings, federation, print)
            save_folder(model, out)
            print(f"fedextend: {len(model.edges_)} edges written to {out}")
        if federation.policies.are_private:
            save_summary(federation, Path(out, "summary.json"))
