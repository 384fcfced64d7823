# A router in front of a home and two targets. In this directory of a clone:
#
#   export PGPASSWORD=...
#   docker compose up --build --detach
#   psql -h 127.0.0.1 -p 6432 -U postgres shop
name: pgshunt

x-login: &login
  PGUSER: postgres
  PGDATABASE: shop
  PGPASSWORD: ${PGPASSWORD:?choose a password for the role postgres}

x-database: &database
  image: postgres:18
  command: [postgres, -c, max_prepared_transactions=100, -c, wal_level=logical]
  environment:
    POSTGRES_DB: shop
    POSTGRES_PASSWORD: ${PGPASSWORD:-}
  healthcheck:
    test: [CMD, pg_isready, -h, 127.0.0.1, -U, postgres]
    interval: 2s
    retries: 30
  restart: unless-stopped

x-pgshunt: &pgshunt
  build: ../..
  read_only: true
  cap_drop: [ALL]

services:
  home:
    <<: *database
    volumes: ["home:/var/lib/postgresql"]
  t1:
    <<: *database
    volumes: ["t1:/var/lib/postgresql"]
  t2:
    <<: *database
    volumes: ["t2:/var/lib/postgresql"]

  install:
    <<: *pgshunt
    entrypoint: [sh, -ec, "for host in home t1 t2; do pgshunt install host=$$host; done"]
    environment: *login
    depends_on:
      home: {condition: service_healthy}
      t1: {condition: service_healthy}
      t2: {condition: service_healthy}

  router:
    <<: *pgshunt
    environment:
      <<: *login
      PGSHUNT_HOME: host=home
      PGSHUNT_LISTEN: 0.0.0.0:6432
      PGSHUNT_METRICS: 0.0.0.0:9432
      PGSHUNT_HBA: /etc/pgshunt/hba.conf
    volumes:
      - ./hba.conf:/etc/pgshunt/hba.conf:ro
      - /tmp # for gathered rows that spill
    ports: ["127.0.0.1:6432:6432", "127.0.0.1:9432:9432"]
    healthcheck:
      test: [CMD, bash, -ec, "exec 3<>/dev/tcp/127.0.0.1/9432; printf 'GET /readyz HTTP/1.0\\r\\n\\r\\n' >&3; grep -q ' 200 ' <&3"]
      interval: 2s
    stop_grace_period: 40s # longer than --drain-timeout
    restart: unless-stopped
    depends_on:
      install: {condition: service_completed_successfully}

  setup:
    image: postgres:18
    user: postgres
    entrypoint: [sh, /setup.sh, t1, t2]
    environment: *login
    volumes: ["./setup.sh:/setup.sh:ro"]
    depends_on:
      router: {condition: service_healthy}

volumes:
  home:
  t1:
  t2:
