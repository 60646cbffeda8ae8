// QServe's W4A8 in groups. Each 128 codes of a row have an integer scale and
// offset, which decode them to int8. The float scales follow the exact sum.
//
//   qgemm-run examples/w4a8-group.mlir -m 16

func.func @linear(%a: tensor<?x2048xsi8>, %a_scale: tensor<?x1xf16>,
                  %b: tensor<1024x2048xui4> {qgemm.constant},
                  %b_scale: tensor<1024x16xui8> {qgemm.constant},
                  %b_offset: tensor<1024x16xsi8> {qgemm.constant},
                  %b_outer: tensor<1024x1xf16> {qgemm.constant})
    -> tensor<?x1024xf16> {
  %x = qgemm.dequantize %a : tensor<?x2048xsi8>
         scale %a_scale : tensor<?x1xf16> per <1 x all>
  %w = qgemm.dequantize %b : tensor<1024x2048xui4>
         scale %b_scale : tensor<1024x16xui8> per <1 x 128>
         offset %b_offset : tensor<1024x16xsi8> per <1 x 128>
         outer_scale %b_outer : tensor<1024x1xf16> per <1 x all>
  %y = qgemm.matmul %x, %w
         : tensor<?x2048xf32>, tensor<1024x2048xf32> -> tensor<?x1024xf16>
  return %y : tensor<?x1024xf16>
}
