version: "2"

run:
  build-tags: [clients, faults]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

linters:
  default: standard
  enable: [depguard, errorlint, gocritic, misspell, nolintlint, revive, unconvert]

  exclusions:
    presets: [std-error-handling]

  settings:
    nolintlint:
      require-explanation: true
      require-specific: true

    # Imports point down:
    #
    #   cli > the root package > amqp > broker > catalog, shard > store > journal > wal > vfs
    #
    # with api and metrics beside amqp, link beside broker, route under catalog, settings under both
    # catalog and shard, mesh over listen, and the leaves listed below. Tests are
    # exempt, since they may assemble a broker around the part under test.
    depguard:
      rules:
        nothing-imports-the-command-line:
          files: ["!$test", "!**/cmd/**", "!**/test/internal/**", "!**/internal/cli/**"]
          deny:
            - {pkg: github.com/kancilmq/kancil/internal/cli$, desc: &down imports point down; see .golangci.yml}
        only-the-command-line-imports-the-root:
          files: ["!$test", "**/internal/**", "!**/internal/cli/**"]
          deny:
            - {pkg: github.com/kancilmq/kancil$, desc: *down}
        under-amqp:
          files: ["!$test", "**/internal/{broker,cluster,proxy,replica,catalog,shard,store,journal,wal}/**"]
          deny:
            - {pkg: github.com/kancilmq/kancil/internal/amqp, desc: *down}
            - {pkg: github.com/kancilmq/kancil/internal/api, desc: *down}
            - {pkg: github.com/kancilmq/kancil/internal/metrics, desc: *down}
        under-broker:
          files: ["!$test", "**/internal/{cluster,proxy,replica,catalog,shard,store,journal,wal}/**"]
          deny:
            - {pkg: github.com/kancilmq/kancil/internal/broker, desc: *down}
        under-cluster:
          files: ["!$test", "**/internal/{proxy,replica,catalog,shard,store,journal,wal}/**"]
          deny:
            - {pkg: github.com/kancilmq/kancil/internal/cluster, desc: *down}
        beside-or-under-catalog:
          files: ["!$test", "**/internal/{shard,store,journal,wal}/**"]
          deny:
            - {pkg: github.com/kancilmq/kancil/internal/catalog, desc: *down}
            - {pkg: github.com/kancilmq/kancil/internal/route, desc: *down}
        beside-or-under-shard:
          files: ["!$test", "**/internal/{catalog,store,journal,wal}/**"]
          deny:
            - {pkg: github.com/kancilmq/kancil/internal/shard, desc: *down}
        under-store:
          files: ["!$test", "**/internal/{journal,wal}/**"]
          deny:
            - {pkg: github.com/kancilmq/kancil/internal/store, desc: *down}
        under-journal:
          files: ["!$test", "**/internal/wal/**"]
          deny:
            - {pkg: github.com/kancilmq/kancil/internal/journal, desc: *down}
        link-is-a-client:
          files: ["!$test", "**/internal/{client,link,linkspec,migrate,transfer}/**"]
          deny:
            - {pkg: github.com/kancilmq/kancil/internal/amqp$, desc: &client a link uses only what a client does}
            - {pkg: github.com/kancilmq/kancil/internal/broker, desc: *client}
            - {pkg: github.com/kancilmq/kancil/internal/shard, desc: *client}
        route:
          list-mode: lax
          files: ["!$test", "**/internal/{route,settings}/**"]
          allow: [github.com/kancilmq/kancil/internal/wire]
          deny:
            - {pkg: github.com/kancilmq/kancil, desc: *down}
        listen:
          list-mode: lax
          files: ["!$test", "**/internal/listen/**"]
          allow: [github.com/kancilmq/kancil/internal/config, github.com/kancilmq/kancil/internal/memory]
          deny:
            - {pkg: github.com/kancilmq/kancil, desc: *down}
        mesh:
          list-mode: lax
          files: ["!$test", "**/internal/mesh/**"]
          allow:
            - github.com/kancilmq/kancil/internal/config
            - github.com/kancilmq/kancil/internal/listen
            - github.com/kancilmq/kancil/internal/mesh
          deny:
            - {pkg: github.com/kancilmq/kancil, desc: *down}
        leaves:
          files: ["!$test", "**/internal/{config,flush,framed,varint,keyindex,memory,pace,password,stats,vfs,wire}/**"]
          deny:
            - {pkg: github.com/kancilmq/kancil, desc: *down}
