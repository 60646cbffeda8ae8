// RUN: qgemm-opt %s --qgemm-select-schedule=m=192 --qgemm-tile --qgemm-split-k --qgemm-pipeline \
// RUN:   --qgemm-overlap-mma --qgemm-plan-shared-memory | FileCheck %s

!a = tensor<?x1024xbf16>
!b = tensor<128x1024xbf16>

// CHECK-LABEL: func @an_inbox_that_fits_has_room_of_its_own
// CHECK-NOT:   qtile.mailbox.meet
func.func @an_inbox_that_fits_has_room_of_its_own(%a: !a, %b: !b) -> tensor<?x128xbf16> {
  %0 = qgemm.matmul %a, %b
         schedule <tile = [192, 128, 64], swap = false, warpgroups = 3, split_k = 2, stages = 4,
                   store_buffers = 0> : !a, !b -> tensor<?x128xbf16>
  return %0 : tensor<?x128xbf16>
}

// CHECK-LABEL: func @another_lies_over_the_wide_operand
// CHECK:       qtile.alloc at [[OFFSET:[0-9]+]] : <6x16x128xf32>
// CHECK:       %[[MEETING:.+]] = qtile.mailbox.create for 24
// CHECK:       qtile.alloc at [[OFFSET]] : <5x128x64xbf16
// CHECK:       qtile.mailbox.meet %[[MEETING]] in 2
// CHECK-NEXT:  scf.if
// CHECK:       qtile.send
func.func @another_lies_over_the_wide_operand(%a: !a, %b: !b) -> tensor<?x128xbf16> {
  %0 = qgemm.matmul %a, %b
         schedule <tile = [192, 128, 64], swap = false, warpgroups = 3, split_k = 2, stages = 5,
                   store_buffers = 0> : !a, !b -> tensor<?x128xbf16>
  return %0 : tensor<?x128xbf16>
}
