// A techmap for each iCE40 carry that goes straight into a flip-flop. Left alone, nextpnr spends
// one cell to leave the chain and another on the flip-flop. Through a LUT, one cell does both.
module SB_CARRY (output CO, input I0, I1, CI);
  wire carry;
  SB_CARRY _TECHMAP_REPLACE_ (.CO(carry), .I0(I0), .I1(I1), .CI(CI));
  SB_LUT4 #(.LUT_INIT(16'hff00)) out (.O(CO), .I0(1'b0), .I1(1'b0), .I2(1'b0), .I3(carry));
endmodule
