package config

func clusterKeys() []keyGroup {
	refuseUnverified := refuse("nodes always verify each other; remove the line")
	refuseChoice := refuse("nodes always use TLS 1.3 with its three cipher suites; remove the line")
	return append([]keyGroup{
		row(field(ParseNodeName, func(c *Config) *string { return &c.Cluster.NodeName }), "cluster.node_name"),
		row(field(ParseClusterAddr, func(c *Config) *string { return &c.Cluster.Addr }), "cluster.addr"),
		row(field(ParsePeers, func(c *Config) *[]Peer { return &c.Cluster.Peers }), "cluster.peers"),
		row(setting(setClusterSecret), "cluster.secret_file"),
		row(setting(setShards), "cluster.shards"),

		// These come before the keys that all TLS has, and so overrule them.
		row(only("verify_peer", refuseUnverified), prefixClusterTLS+".verify"),
		row(only("true", refuseUnverified), prefixClusterTLS+".fail_if_no_peer_cert"),
		row(only("tlsv1.3", refuseChoice), prefixClusterTLS+".versions.*"),
		row(refuseChoice, prefixClusterTLS+".ciphers.*"),
		row(only("false", ignore("nodes never resume a session")), prefixClusterTLS+".reuse_sessions"),

		// Starting without these would make a single node of each member.
		row(refuse("Kancil does not use RabbitMQ's peer discovery; remove the line, and list the nodes in cluster.peers"),
			"cluster_formation.**"),
		row(ignore("a minority of the nodes always stops serving, and rejoins by itself"),
			"cluster_partition_handling", "cluster_partition_handling.pause_if_all_down.{recover,nodes.*}"),
	}, tlsKeys(prefixClusterTLS)...)
}

func setClusterSecret(l *loader, value string) error {
	path, err := l.parsePath(value)
	if err == nil {
		l.config.Cluster.Secret, err = ReadClusterSecret(path)
	}
	return err
}

func setShards(l *loader, value string) error {
	shards, err := parseInteger(value, 1, shardsMax, "shards")
	l.config.Cluster.Shards = int(shards)
	return err
}
