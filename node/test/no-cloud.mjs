// Keeps every test, and every program that one starts, from asking a cloud for credentials.
process.env.AWS_EC2_METADATA_DISABLED = "true";
for (const name of Object.keys(process.env)) {
  if (/^AWS_(CONTAINER|WEB_IDENTITY)_/.test(name)) Reflect.deleteProperty(process.env, name);
}
