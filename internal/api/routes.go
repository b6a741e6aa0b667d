package api

import "net/http"

const noContent = http.StatusNoContent

// Endpoints that serve several routes. Each is narrowed by what its path names.
var (
	connectionList      = list((*call).listConnections).with(historyParameters...)
	channelList         = list((*call).listChannels).with(historyParameters...)
	consumerList        = list((*call).listConsumers)
	exchangeList        = list((*call).listExchanges).with(historyParameters...)
	queueList           = list((*call).listQueues).with(historyParameters...)
	permissionList      = list((*call).listPermissions)
	topicPermissionList = list((*call).listTopicPermissions)
	parameterList       = list((*call).listParameters)
	storageCheck        = check((*call).checkStorage)
)

var routes = []route{
	{"GET /openapi.json", anyone, "This description", show((*call).showDescription)},
	{"GET /version", anyone, "The release of RabbitMQ whose API this is", show((*call).showVersion)},
	{"GET /whoami", managers, "The user who is logged in", show((*call).whoami)},
	{"GET /overview", watchers, "Totals and rates over the vhosts that the user may see", show((*call).showOverview).with(historyParameters...)},
	{"GET /cluster-name", managers, "The installation's name", show((*call).showClusterName)},
	{"PUT /cluster-name", administrators, "Name the installation", submit(noContent, (*call).putClusterName)},
	{"GET /nodes", monitors, "List nodes", list((*call).listNodes)},
	{"GET /nodes/{node}", monitors, "A node", show((*call).showNode)},
	{"POST /shutdown", administrators, "Stop the broker", act(http.StatusAccepted, (*call).shutdown)},
	{"GET /feature-flags", managers, "List feature flags, all of which are enabled", list((*call).listFeatureFlags)},
	{"PUT /feature-flags/{name}/enable", administrators, "Succeed if a feature flag is listed", act(noContent, (*call).enableFeatureFlag)},
	{"GET /deprecated-features", managers, "List deprecated features, of which there are none", show((*call).listDeprecatedFeatures)},
	{"GET /deprecated-features/used", managers, "List those in use", show((*call).listDeprecatedFeatures)},

	{"GET /aliveness-test/{vhost}", managers, "Check that the user can enter a vhost and that storage commits", check((*call).checkVHost)},
	{"GET /healthchecks/node", managers, "Check that storage works", storageCheck},
	{"GET /health/checks/is-in-service", anyone, "Check that storage works", storageCheck},
	{"GET /health/checks/ready-to-serve-clients", anyone, "Check that storage works", storageCheck},
	{"GET /health/checks/virtual-hosts", managers, "Check that storage works", storageCheck},
	{"GET /health/checks/metadata-store/initialized", managers, "Check that storage works", storageCheck},
	{"GET /health/checks/metadata-store/initialized/with-data", managers, "Check that storage works", storageCheck},
	{"GET /health/checks/node-is-quorum-critical", managers, "Check that storage works; a single node has no quorum to lose", storageCheck},
	{"GET /health/checks/alarms", managers, "Check that no alarm is on", check((*call).checkAlarms)},
	{"GET /health/checks/local-alarms", managers, "Check that no alarm is on at this node", check((*call).checkAlarms)},
	{"GET /health/checks/port-listener/{port}", managers, "Check that the broker listens on a port", check((*call).checkPort)},
	{"GET /health/checks/protocol-listener/{protocol}", managers, "Check that the broker listens for some protocols", check((*call).checkProtocols)},
	{"GET /health/checks/certificate-expiration/{within}/{unit}", managers, "Check that no certificate expires within so many days, weeks, months or years", check((*call).checkCertificates)},

	{"GET /connections", managers, "List connections: a monitor's all, others' their own", connectionList},
	{"GET /connections/{connection}", managers, "A connection", show((*call).showConnection).with(historyParameters...)},
	{"DELETE /connections/{connection}", managers, "Close a connection, with the reason in the header X-Reason; another user's only as administrator", act(noContent, (*call).closeConnections)},
	{"GET /connections/{connection}/channels", managers, "List a connection's channels", channelList},
	{"GET /connections/username/{user}", managers, "List a user's connections", connectionList},
	{"DELETE /connections/username/{user}", managers, "Close a user's connections", act(noContent, (*call).closeConnections)},
	{"GET /channels", managers, "List channels", channelList},
	{"GET /channels/{channel}", managers, "A channel, with its consumers", show((*call).showChannel).with(historyParameters...)},
	{"GET /consumers", watchers, "List consumers", consumerList},
	{"GET /consumers/{vhost}", watchers, "List a vhost's consumers", consumerList},

	{"GET /exchanges", managers, "List exchanges", exchangeList},
	{"GET /exchanges/{vhost}", managers, "List a vhost's exchanges", exchangeList},
	{"GET /exchanges/{vhost}/{exchange}", managers, "An exchange; the default one is amq.default", show((*call).showExchange).with(historyParameters...)},
	{"PUT /exchanges/{vhost}/{exchange}", managers, "Declare an exchange", put((*call).putExchange)},
	{"DELETE /exchanges/{vhost}/{exchange}", managers, "Delete an exchange", act(noContent, (*call).deleteExchange).with(ifUnused)},
	{"GET /exchanges/{vhost}/{exchange}/bindings/source", managers, "List the bindings from an exchange", list((*call).listBindingsFrom)},
	{"GET /exchanges/{vhost}/{exchange}/bindings/destination", managers, "List the bindings to an exchange", list((*call).listBindingsToExchange)},
	{"POST /exchanges/{vhost}/{exchange}/publish", managers, "Publish a message, and wait for its confirm", ask(http.StatusOK, (*call).publish)},
	{"POST /exchanges/{vhost}/{exchange}/explain", managers, "Show where a message would go, without publishing it", ask(http.StatusOK, (*call).explain)},

	{"GET /queues", managers, "List queues", queueList},
	{"GET /queues/detailed", managers, "List queues", queueList},
	{"GET /queues/{vhost}", managers, "List a vhost's queues", queueList},
	{"GET /queues/{vhost}/{queue}", managers, "A queue, with its consumers", show((*call).showQueue).with(historyParameters...)},
	{"PUT /queues/{vhost}/{queue}", managers, "Declare a queue", put((*call).putQueue)},
	{"DELETE /queues/{vhost}/{queue}", managers, "Delete a queue", act(noContent, (*call).deleteQueue).with(ifUnused, ifEmpty)},
	{"GET /queues/{vhost}/{queue}/bindings", managers, "List the bindings to a queue", list((*call).listBindingsToQueue)},
	{"DELETE /queues/{vhost}/{queue}/contents", managers, "Purge a queue's ready messages", act(noContent, (*call).purgeQueue)},
	{"POST /queues/{vhost}/{queue}/get", managers, "Take messages, and settle or requeue them", getMessages},
	{"GET /queues/{vhost}/{queue}/messages", managers, "Look at messages, and change nothing", peekMessages},
	{"PUT /queues/{vhost}/{queue}/pause", managers, "Stop a queue's deliveries", act(noContent, setPaused(true))},
	{"PUT /queues/{vhost}/{queue}/resume", managers, "Restart a queue's deliveries", act(noContent, setPaused(false))},
	{"POST /queues/{vhost}/{queue}/redrive", managers, "Start to return dead letters to where they last died; 409 while a redrive runs", ask(http.StatusAccepted, (*call).startRedrive)},
	{"GET /queues/{vhost}/{queue}/redrive", managers, "A queue's latest redrive", show((*call).showRedrive)},
	{"DELETE /queues/{vhost}/{queue}/redrive", managers, "Stop a redrive", act(noContent, (*call).stopRedrive)},
	{"GET /queues/{vhost}/{queue}/groups", managers, "List a stream's consumer groups", list((*call).listGroups)},
	{"PUT /queues/{vhost}/{queue}/groups/{group}", managers, "Move a group, or make it; what its members hold is void", put((*call).putGroup)},
	{"DELETE /queues/{vhost}/{queue}/groups/{group}", managers, "Delete a group, and cancel its members", act(noContent, (*call).deleteGroup)},

	{"GET /bindings", managers, "List bindings", list((*call).listBindings)},
	{"GET /bindings/{vhost}", managers, "List a vhost's bindings", list((*call).listBindings)},
	{"GET /bindings/{vhost}/e/{exchange}/q/{queue}", managers, "List the bindings from an exchange to a queue", list((*call).listBindingsBetween)},
	{"POST /bindings/{vhost}/e/{exchange}/q/{queue}", managers, "Bind a queue", submit(http.StatusCreated, (*call).postBinding)},
	{"GET /bindings/{vhost}/e/{exchange}/q/{queue}/{properties_key}", managers, "A binding to a queue", show((*call).showBinding)},
	{"DELETE /bindings/{vhost}/e/{exchange}/q/{queue}/{properties_key}", managers, "Unbind a queue", act(noContent, (*call).deleteBinding)},
	{"GET /bindings/{vhost}/e/{exchange}/e/{destination}", managers, "List the bindings between two exchanges", list((*call).listBindingsBetween)},
	{"POST /bindings/{vhost}/e/{exchange}/e/{destination}", managers, "Bind an exchange", submit(http.StatusCreated, (*call).postBinding)},
	{"GET /bindings/{vhost}/e/{exchange}/e/{destination}/{properties_key}", managers, "A binding to an exchange", show((*call).showBinding)},
	{"DELETE /bindings/{vhost}/e/{exchange}/e/{destination}/{properties_key}", managers, "Unbind an exchange", act(noContent, (*call).deleteBinding)},

	{"GET /vhosts", watchers, "List vhosts", list((*call).listVHosts).with(historyParameters...)},
	{"GET /vhosts/{vhost}", administrators, "A vhost", show((*call).showVHost).with(historyParameters...)},
	{"PUT /vhosts/{vhost}", administrators, "Create a vhost, with every permission for the caller, or replace its settings", put((*call).putVHost)},
	{"DELETE /vhosts/{vhost}", administrators, "Delete a vhost and all that is in it; 412 if it is protected", act(noContent, (*call).deleteVHost)},
	{"POST /vhosts/{vhost}/deletion/protection", administrators, "Protect a vhost from deletion", act(noContent, setProtected(true))},
	{"DELETE /vhosts/{vhost}/deletion/protection", administrators, "Lift that protection", act(noContent, setProtected(false))},
	{"GET /vhosts/{vhost}/connections", managers, "List a vhost's connections", connectionList},
	{"GET /vhosts/{vhost}/channels", managers, "List a vhost's channels", channelList},
	{"GET /vhosts/{vhost}/permissions", administrators, "List a vhost's permissions", permissionList},
	{"GET /vhosts/{vhost}/topic-permissions", administrators, "List a vhost's topic permissions", topicPermissionList},

	{"GET /users", administrators, "List users", list((*call).listUsers)},
	{"GET /users/without-permissions", administrators, "List the users who may enter no vhost", list((*call).listUsersWithoutPermissions)},
	{"POST /users/bulk-delete", administrators, "Delete those of some users that exist", submit(noContent, (*call).deleteUsers)},
	{"GET /users/{user}", administrators, "A user", show((*call).showUser)},
	{"PUT /users/{user}", administrators, "Create a user, or replace their password and tags", put((*call).putUser)},
	{"DELETE /users/{user}", administrators, "Delete a user, and close their connections", act(noContent, (*call).deleteUser)},
	{"GET /users/{user}/permissions", administrators, "List a user's permissions", permissionList},
	{"GET /users/{user}/topic-permissions", administrators, "List a user's topic permissions", topicPermissionList},

	{"GET /permissions", administrators, "List permissions", permissionList},
	{"GET /permissions/{vhost}/{user}", administrators, "A user's permission in a vhost", show((*call).showPermission)},
	{"PUT /permissions/{vhost}/{user}", administrators, "Set a permission", put((*call).putPermission)},
	{"DELETE /permissions/{vhost}/{user}", administrators, "Clear a permission, and close the connections that had it", act(noContent, (*call).deletePermission)},
	{"GET /topic-permissions", administrators, "List topic permissions", topicPermissionList},
	{"GET /topic-permissions/{vhost}/{user}", administrators, "A user's topic permissions in a vhost", show((*call).showTopicPermissions)},
	{"PUT /topic-permissions/{vhost}/{user}", administrators, "Set the topic permission for one exchange", put((*call).putTopicPermission)},
	{"DELETE /topic-permissions/{vhost}/{user}", administrators, "Clear a user's topic permissions in a vhost", act(noContent, (*call).deleteTopicPermissions)},
	{"DELETE /topic-permissions/{vhost}/{user}/{exchange}", administrators, "Clear the one for an exchange", act(noContent, (*call).deleteTopicPermissions)},

	{"GET /vhost-limits", watchers, "List the limits of vhosts", list((*call).listVHostLimits)},
	{"GET /vhost-limits/{vhost}", watchers, "List a vhost's limits", list((*call).listVHostLimits)},
	{"PUT /vhost-limits/{vhost}/{name}", administrators, "Set max-connections or max-queues", submit(noContent, (*call).putLimit)},
	{"DELETE /vhost-limits/{vhost}/{name}", administrators, "Clear a vhost's limit", act(noContent, (*call).deleteLimit)},
	{"GET /user-limits", managers, "List the limits of users: a monitor's all, others' their own", list((*call).listUserLimits)},
	{"GET /user-limits/{user}", managers, "List a user's limits", list((*call).listUserLimits)},
	{"PUT /user-limits/{user}/{name}", administrators, "Set max-connections or max-channels", submit(noContent, (*call).putLimit)},
	{"DELETE /user-limits/{user}/{name}", administrators, "Clear a user's limit", act(noContent, (*call).deleteLimit)},

	{"GET /policies", managers, "List policies", list(ordinaryPolicies.list)},
	{"GET /policies/{vhost}", managers, "List a vhost's policies", list(ordinaryPolicies.list)},
	{"GET /policies/{vhost}/{name}", policymakers, "A policy", show(ordinaryPolicies.show)},
	{"PUT /policies/{vhost}/{name}", policymakers, "Set a policy", put(ordinaryPolicies.put)},
	{"DELETE /policies/{vhost}/{name}", policymakers, "Delete a policy", act(noContent, ordinaryPolicies.remove)},
	{"GET /operator-policies", managers, "List operator policies", list(operatorPolicies.list)},
	{"GET /operator-policies/{vhost}", managers, "List a vhost's operator policies", list(operatorPolicies.list)},
	{"GET /operator-policies/{vhost}/{name}", administrators, "An operator policy", show(operatorPolicies.show)},
	{"PUT /operator-policies/{vhost}/{name}", administrators, "Set an operator policy", put(operatorPolicies.put)},
	{"DELETE /operator-policies/{vhost}/{name}", administrators, "Delete an operator policy", act(noContent, operatorPolicies.remove)},

	{"GET /parameters", policymakers, "List parameters", parameterList},
	{"GET /parameters/{component}", policymakers, "List a component's parameters", parameterList},
	{"GET /parameters/{component}/{vhost}", policymakers, "List a component's parameters in a vhost", parameterList},
	{"GET /parameters/{component}/{vhost}/{name}", policymakers, "A parameter", show((*call).showParameter)},
	{"PUT /parameters/{component}/{vhost}/{name}", policymakers, "Set a parameter; one of vhost-limits or operator_policy only as administrator", put((*call).putParameter)},
	{"DELETE /parameters/{component}/{vhost}/{name}", policymakers, "Delete a parameter, likewise", act(noContent, (*call).deleteParameter)},
	{"GET /global-parameters", policymakers, "List global parameters", list((*call).listGlobalParameters)},
	{"GET /global-parameters/{name}", policymakers, "A global parameter", show((*call).showGlobalParameter)},
	{"PUT /global-parameters/{name}", policymakers, "Set a global parameter; cluster_name only as administrator", put((*call).putGlobalParameter)},
	{"DELETE /global-parameters/{name}", policymakers, "Delete a global parameter, likewise", act(noContent, (*call).deleteGlobalParameter)},

	{"GET /definitions", administrators, "Export all definitions", exportDefinitions},
	{"POST /definitions", administrators, "Import definitions, all or none", importDefinitions},
	{"GET /definitions/{vhost}", administrators, "Export a vhost's definitions", exportDefinitions},
	{"POST /definitions/{vhost}", administrators, "Import definitions into a vhost", importDefinitions},
}
