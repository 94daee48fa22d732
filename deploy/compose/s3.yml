# Keeps the archive and the version store on the S3 server of the profile "s3":
#   docker compose -f docker-compose.yml -f deploy/compose/s3.yml --profile s3 up

x-on-s3: &on-s3
  environment:
    RULECAST_STORAGE: s3://rulecast
    AWS_ENDPOINT_URL: http://s3:8333
    AWS_REGION: us-east-1
    AWS_ACCESS_KEY_ID: rulecast
    AWS_SECRET_ACCESS_KEY: not-a-secret
    AWS_EC2_METADATA_DISABLED: "true"
  depends_on:
    bucket: {condition: service_completed_successfully}

services:
  topics: *on-s3
  archiver: *on-s3
  trainer: *on-s3
