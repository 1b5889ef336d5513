"""Links to the plant: GenICam cameras, OPC UA and MQTT. Each needs an optional extra."""
