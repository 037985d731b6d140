// A message that is described here refers to one in the library's own pool.
#include <google/protobuf/descriptor.pb.h>
#include <google/protobuf/dynamic_message.h>
#include <google/protobuf/text_format.h>
#include <google/protobuf/timestamp.pb.h>
#include <google/protobuf/util/json_util.h>

#include "work.h"

void work() {
    namespace pb = google::protobuf;
    pb::FileDescriptorProto file;
    MUST(pb::TextFormat::ParseFromString(
        "name: 'order.proto' dependency: 'google/protobuf/timestamp.proto' message_type { "
        "name: 'Order' field { name: 'sizes' number: 1 label: LABEL_REPEATED type: TYPE_SINT32 } "
        "field { name: 'due' number: 2 type_name: '.google.protobuf.Timestamp' } }",
        &file));
    MUST(pb::Timestamp::descriptor()->file()->pool() == pb::DescriptorPool::generated_pool());
    pb::DescriptorPool pool(pb::DescriptorPool::generated_pool());
    const pb::FileDescriptor* built = pool.BuildFile(file);
    MUST(built);
    pb::DynamicMessageFactory factory;
    std::unique_ptr<pb::Message> order(factory.GetPrototype(built->message_type(0))->New());
    MUST(pb::util::JsonStringToMessage(R"({"sizes": [3, -70], "due": "2020-02-29T12:00:00Z"})",
                                       order.get())
             .ok());
    std::string bytes = order->SerializeAsString(), text;
    MUST(pb::TextFormat::PrintToString(*order, &text));
    print_hex(text.c_str(), bytes.data(), bytes.size());
}
