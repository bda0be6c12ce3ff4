// Makes a container on Azurite: azure_container.cjs ENDPOINT ACCOUNT KEY NAME
const { BlobServiceClient, StorageSharedKeyCredential } = require("../../.testbed/azurite/node_modules/@azure/storage-blob");

const [endpoint, account, key, name] = process.argv.slice(2);
const service = new BlobServiceClient(endpoint, new StorageSharedKeyCredential(account, key), { retryOptions: { maxTries: 1 } });
service.getContainerClient(name).createIfNotExists();
