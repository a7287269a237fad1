//! HTTP messages and their HTTP/1 wire format, with no IO.

mod chunked;
mod decode;
mod encode;
mod fields;
mod grpc;
mod hop;
mod message;
mod request;

pub use decode::{BodyDecoder, HeadDecoder, InvalidResponse};
pub use encode::{ChunkSizeLine, last_chunk, request_head, response_head};
pub use fields::Fields;
pub use grpc::GrpcCode;
pub use hop::{HopByHop, prepare_request};
pub use message::{BodyLength, MAX_HEAD, MAX_HEADERS, Part, RequestHead, ResponseHead, copy_of};
pub use request::RequestDecoder;
