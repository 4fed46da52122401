"""The ServerApp and ClientApp that run a study under Flower."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from flwr.app import Message
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp

from fedextend.errors import FedExtendError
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


def reply_of_node(request: bytes, config: Mapping[str, Any], unnamed: str, asker: str) -> bytes:
    """Never raises: Flower would send the text of an exception to the coordinator."""
    name = str(config.get("name", unnamed))
    try:
        keyring, plan = None, None
        if "key" in config or "study" in config:
            study = read_study(config["study"])
            keyring, plan = study.keyring(read_keys(config["key"])), study.plan
            name = keyring.name
        if not request:
            return name.encode()
        # Imported here: Flower starts a new process for every message, the greeting included.
        from fedextend.opening.served_site import open_site, policy_in_force
        from fedextend.site.table.reading.files import TableFile

        site = open_site(
            name,
            TableFile(config["data"], config.get("encoding"), config.get("sheet")),
            policy_in_force(config.get("policy"), plan, config.get("codebook")),
            keyring,
            config.get("audit-log"),
            bool(config.get("hide-names")),
            config.get("n-jobs"),
            config.get("state"),
            accept_new_data=bool(config.get("accept-new-data")),
            accept_clipped=str(config.get("accept-clipped", "")).split(","),
        )
        for misfits in site.misfits:
            logger.warning("%s", misfits)
        return site.handle(request, asker)
    except Exception as error:
        logger.error(
            "Cannot open the site: %s",
            error if isinstance(error, FedExtendError) else type(error).__name__,
        )
        text = (
            "it cannot open its data, key, policy or audit log. Check its node config and its log."
        )
        return codec.frame(Failure("site", text)) if request else name.encode()


@server_app.main()
def coordinate(grid: Any, context: Any) -> None:
    # Imported here, so that a SuperNode does not load the estimators for every message.
    from fedextend import options, storage
    from fedextend.adapters.flower_config import preparation_of, settings_of
    from fedextend.adapters.flower_effect import asks_for_effect, write_effect
    from fedextend.federation.setup import open_federation
    from fedextend.reporting.folder import save_folder
    from fedextend.summary.private.storing import save_summary

    config = context.run_config
    settings, preparation = settings_of(config), preparation_of(config)
    for_effect = asks_for_effect(config)
    storage.make_folder(config["out"])
    transport = FlowerTransport(
        grid, options.whole_number("sites", config["sites"], 1), config["timeout"]
    )
    with open_federation(transport, config["aggregation"], preparation) as federation:
        if for_effect:
            print(write_effect(federation, config))
        else:
            model = settings.fit(federation, print)
            save_folder(model, config["out"])
            print(f"fedextend: {len(model.edges_)} edges written to {config['out']}")
        if federation.is_private:
            save_summary(federation, Path(config["out"], "summary.json"))
