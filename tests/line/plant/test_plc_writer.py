import asyncio
from unittest.mock import AsyncMock, Mock

from asyncua import ua

from coilsight.line.plant.outputs import OUTPUTS
from coilsight.line.plant.plc_writer import PlcWriter


def test_a_node_that_the_user_may_not_read_spoils_no_other():
    def node(**answer):
        return Mock(nodeid=ua.NodeId(1, 2), read_data_type_as_variant_type=AsyncMock(**answer))

    nodes = {
        "coil": node(side_effect=ua.uaerrors.BadUserAccessDenied()),
        "ready": node(return_value=ua.VariantType.Boolean),
    }
    client = Mock(write_values=AsyncMock(return_value=[ua.StatusCode()]))
    writer = PlcWriter(client, nodes)
    asyncio.run(writer.write(OUTPUTS))
    assert client.write_values.call_args.args[0] == [nodes["ready"]]
    assert writer.faults == {"coil": "cannot write coil to ns=2;i=1: BadUserAccessDenied"}
