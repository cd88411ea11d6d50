//! `floegate demo`: two local remotes behind one catalog, set up through the same API that anyone would use.

use anyhow::Context;
use http::Method;
use serde_json::json;

use super::api::Api;
use super::output::print;
use super::samples;
use super::serve::Serve;
use crate::server::{Options, Server};
use crate::store::{random_text, read_or_create_secret};

pub(super) async fn run(serve: Serve) -> anyhow::Result<()> {
    anyhow::ensure!(
        serve.options.listen.ip().is_loopback(),
        "the demo prints a secret, so it listens on loopback only; use `floegate serve` for {}",
        serve.options.listen
    );
    anyhow::ensure!(serve.options.tls_key.is_none(), "the demo serves plain HTTP; use `floegate serve` for TLS");
    serve.run(set_up).await
}

async fn set_up(server: &Server, options: &Options) -> anyhow::Result<()> {
    let url = format!("http://{}", server.address());
    let admin = Api::new(&url, &options.admin_token()?.context("the demo needs the bootstrap admin")?)?;
    // Kept, so that a snippet from an earlier start goes on working.
    let secret = read_or_create_secret(&options.database.data_dir.join("demo-client-secret"), random_text)?;
    let mounts = json!([
        {"path": ["sales"], "remote": "demo-sales", "namespace": ["sales"]},
        {"path": ["crm"], "remote": "demo-crm", "namespace": ["crm"]},
    ]);
    for (path, document) in [
        ("remotes/demo-sales", json!({"kind": "local"})),
        ("remotes/demo-crm", json!({"kind": "local"})),
        ("catalogs/demo", json!({ "mounts": mounts })),
        ("clients/demo", json!({ "client-secret": secret })),
        ("grants/demo", json!({"grantee": "client:demo", "role": "manage", "catalog": "demo"})),
    ] {
        admin.call(Method::PUT, &format!("/admin/v1/{path}"), &document).await?;
    }
    samples::create(&admin.log_in("demo", &secret).await?).await.context("cannot create the sample tables")?;

    let data_dir = options.database.data_dir.display();
    Ok(print(format!(
        r#"
Floegate is running at {url}. Its catalog "demo" joins two remotes.
After `pip install "pyiceberg[pyarrow]"`, paste this into Python:

```python
from pyiceberg.catalog import load_catalog

catalog = load_catalog("demo", uri="{url}", warehouse="demo", credential="demo:{secret}")
orders = catalog.load_table("sales.orders").scan().to_arrow()
customers = catalog.load_table("crm.customers").scan().to_arrow()
print(orders.join(customers, "customer_id").sort_by("order_id"))
```

Then see what it did: floegate audit --url {url} --data-dir '{data_dir}'
Or open {url}/console/ and paste the token that is in {data_dir}/admin-token
Stop with Ctrl-C."#
    ))?)
}
