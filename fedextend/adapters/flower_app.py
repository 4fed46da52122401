"""The ServerApp and ClientApp that run a study under Flower."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
from flwr.app import Message
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp

from fedextend.errors import FedExtendError, OptionError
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


class _NodeConfig(msgspec.Struct, rename="kebab"):
    """The options of `fedextend serve`. Other apps on the node may have keys of their own."""

    data: str
    key: str | None = None
    study: str | None = None
    encoding: str | None = None
    sheet: str | int | None = None
    policy: str | None = None
    codebook: str | None = None
    audit_log: str | None = None
    state: str | None = None
    accept_new_data: bool = False
    accept_clipped: str = ""
    hide_names: bool = False
    n_jobs: int | None = None


def _node_config(config: Mapping[str, Any]) -> _NodeConfig:
    given = {key.replace("_", "-"): value for key, value in config.items() if value != ""}
    try:
        # Not strict, so that "false" in quotes is false.
        node = msgspec.convert(given, _NodeConfig, strict=False)
    except msgspec.ValidationError as error:
        raise OptionError(f"The node config is not valid: {error}.") from None
    if bool(node.key) != bool(node.study):
        raise OptionError("The node config needs both key and study, or neither.")
    return node


def reply_of_node(request: bytes, config: Mapping[str, Any], unnamed: str, asker: str) -> bytes:
    """Never raises: Flower would send the text of an exception to the coordinator."""
    name = str(config.get("name", unnamed))
    text = "it cannot open its data, key, policy or audit log. Check its node config and its log."
    try:
        node, keyring, plan = _node_config(config), None, None
        if node.key and node.study:
            study = read_study(node.study)
            keyring, plan = study.keyring(read_keys(node.key)), study.plan
            name = keyring.name
        if not request:
            return name.encode()
        # Imported here: Flower starts a new process for every message, the greeting included.
        from fedextend.opening.served_site import NO_RULES, open_site, policy_in_force
        from fedextend.site.table.reading.files import TableFile

        if plan is None and not (node.policy or node.codebook):
            # These words hold no path, so the coordinator may have them too.
            text = NO_RULES
        site = open_site(
            name,
            TableFile(node.data, node.encoding, node.sheet),
            policy_in_force(node.policy, plan, node.codebook),
            keyring,
            node.audit_log,
            node.hide_names,
            node.n_jobs,
            node.state,
            node.key,
            logger.warning,
            node.accept_new_data,
            node.accept_clipped.split(","),
        )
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
    from fedextend.federation.setup import open_federation
    from fedextend.reporting.folder import save_folder
    from fedextend.summary.private.storing import save_summary

    config = context.run_config
    settings, preparation = settings_of(config), preparation_of(config)
    for_effect = asks_for_effect(config)
    outputs.check_folder(
        config["out"], outputs.EFFECT_FILES if for_effect else outputs.RESULT_FILES
    )
    storage.make_folder(config["out"])
    transport = FlowerTransport(
        grid, options.whole_number("sites", config["sites"], 1), config["timeout"]
    )
    with open_federation(transport, config["aggregation"], preparation) as federation:
        if federation.policies.are_private:
            outputs.check_folder(config["out"], ["summary.json"])
        if for_effect:
            print(write_effect(federation, config))
        else:
            model = settings.fit(federation, print)
            save_folder(model, config["out"])
            print(f"fedextend: {len(model.edges_)} edges written to {config['out']}")
        if federation.policies.are_private:
            save_summary(federation, Path(config["out"], "summary.json"))
