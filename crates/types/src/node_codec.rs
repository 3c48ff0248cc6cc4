//! The registry by which a source's or a sink's own operator is sent to another process.

use std::sync::Arc;

use datafusion::common::{Result, internal_err};
use datafusion::physical_plan::ExecutionPlan;

type Plan = Arc<dyn ExecutionPlan>;

/// The serialization of one kind of operator. Register it with `inventory::submit!` beside the operator.
pub struct NodeCodec {
    /// The name that marks its bytes. No two codecs may share one.
    pub name: &'static str,
    /// The bytes of a node without its inputs, or `None` if the node is of another kind.
    pub encode: fn(&Plan) -> Option<Result<Vec<u8>>>,
    /// Makes the node again from its bytes and its inputs.
    pub decode: fn(&[u8], &[Plan]) -> Result<Plan>,
}

inventory::collect!(NodeCodec);

impl NodeCodec {
    fn prefix(&self) -> Vec<u8> {
        [self.name.as_bytes(), b"\0"].concat()
    }
}

/// The bytes of `node`, if a registered codec takes it.
pub fn encode(node: &Plan) -> Option<Result<Vec<u8>>> {
    inventory::iter::<NodeCodec>()
        .find_map(|codec| Some((codec.encode)(node)?.map(|bytes| [codec.prefix(), bytes].concat())))
}

/// The inverse of [`encode`].
pub fn decode(bytes: &[u8], inputs: &[Plan]) -> Result<Plan> {
    for codec in inventory::iter::<NodeCodec> {
        if let Some(bytes) = bytes.strip_prefix(&codec.prefix()[..]) {
            return (codec.decode)(bytes, inputs);
        }
    }
    internal_err!("a plan has an operator that this process does not know")
}
