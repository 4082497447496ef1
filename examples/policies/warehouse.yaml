# A Postgres warehouse and an internal API, and no other host. Change the addresses to yours.
# To use it, copy it into the policies folder and run `agentctl policy reload`.
version: 1
image: paddock/python:3.13
pool: {warm: 0, max: 8}
limits:
  memory: 2GiB
  workspace: 1GiB
python:
  preload: [numpy, pandas]
network:
  services:
    # The code logs in by itself, so give it an account that can only read.
    # The model is told each description, so put no secret there.
    warehouse:
      address: warehouse.example.com:5432
      description: Postgres. Connect to the database sales as the user analyst
    # The daemon adds the file's lines, such as "Authorization: Bearer SECRET", to each request.
    # The code never holds them. The file must exist before the policy is loaded.
    crm:
      url: https://crm.example.com/api/v2
      headers_file: /etc/paddock/secrets/crm.headers
      description: The CRM's JSON API. GET /accounts lists the customers
storage:
  keep: 30d
